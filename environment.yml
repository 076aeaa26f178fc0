# micromamba create -f environment.yml && micromamba activate diffreplay
# Snakemake runs within this environment. It cannot build it, as it would look for `.` in a folder of its own.
# The libraries and their versions are stated once, in pyproject.toml.
name: diffreplay
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - --editable .
