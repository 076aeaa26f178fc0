# The figures of docs/photographs.md. Lay it over presets/photos.yaml, with data.path at CIFAR-100 as parquet.
# The preset was tuned on bus, lion, mountain and rose.
strategies: [joint]
data:
  source: parquet
  path: cifar100
  tasks: [[apple, castle], [elephant, sunflower]]
compute:
  precision: fp32
