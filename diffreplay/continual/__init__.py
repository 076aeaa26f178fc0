"""Learning one task while rehearsing the earlier ones."""
