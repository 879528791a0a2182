"""R: its libraries, and what `library(X)` asks of the loader."""
