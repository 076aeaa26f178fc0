# Lay it over presets/rivals.yaml. Nothing was tuned on this data set.
run: rivals_fashion
seeds: [1]
data:
  source: fashion_mnist
