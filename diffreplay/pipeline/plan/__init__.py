"""From a config to jobs. Nothing here runs one, or imports torch."""
