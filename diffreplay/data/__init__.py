"""From a data source to the image files of each task."""
