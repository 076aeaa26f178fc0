"""The one training loop, what it is given, and what it leaves for the next task."""
