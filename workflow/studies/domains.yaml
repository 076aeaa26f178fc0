# Lay it over presets/rivals.yaml and presets/domains.yaml. Nothing was tuned on this stream.
seeds: [1]
data:
  sequence: [{source: fashion_mnist, path: fashion_mnist}, {source: parquet, path: cifar10}]
