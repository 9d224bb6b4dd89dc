"""One module for each model format."""
