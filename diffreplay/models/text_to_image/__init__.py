"""A published text-to-image pipeline as a model that learns classes, each of which is a prompt."""
