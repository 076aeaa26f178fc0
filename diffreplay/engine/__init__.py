"""What the Snakefile needs to start stages."""
