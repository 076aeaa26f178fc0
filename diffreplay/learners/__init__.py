"""What learns: each has a loss, a checkpoint, and a way to draw images or guess labels."""
