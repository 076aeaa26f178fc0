"""Learning from a stream and a memory of it, with no task boundaries."""
