"""What a running stage needs besides its own work: a log, a device, saved state."""
