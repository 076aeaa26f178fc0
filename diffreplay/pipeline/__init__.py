"""Planning a study's jobs, judging which are stale, and running each. Nothing here can change a result."""
