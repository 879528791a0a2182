"""From the text of a source to the few kinds of node that the interpreter runs."""
