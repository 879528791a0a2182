"""`fix -- COMMAND`: the user's own command is the test, so it can repair what no model sees."""
