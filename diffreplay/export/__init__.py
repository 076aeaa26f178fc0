"""Taking a model, or its images, out of diffreplay."""
