"""The English of findings. `symptoms/` and `causes/` mirror those of `diagnosis/`, by file name."""
