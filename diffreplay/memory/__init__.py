"""What a strategy keeps of real images."""
