"""What a program asks of the loader: the imports of Python and the packages of R."""
