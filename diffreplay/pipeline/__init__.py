"""From a config to running stages: the plan, Snakemake's wiring, and a stage's runtime."""
