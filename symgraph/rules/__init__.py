"""One module for each rule: evidence in, findings out."""
