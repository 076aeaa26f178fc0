# micromamba create -f environment.yml && micromamba activate diffreplay
# The libraries and their versions are stated once, in pyproject.toml.
name: diffreplay
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - --editable .
