"""A folder for each command. Start reading at the file that has the folder's name."""
