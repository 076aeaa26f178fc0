"""One module for each way in which images are stored."""
