"""One module for each file format that is not a plain matrix."""
