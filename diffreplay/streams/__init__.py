"""Learning from a stream that has no task boundaries: the memories, the learners and their training."""
