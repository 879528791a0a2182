"""A folder for each command. The file with the folder's name is where it starts."""
