# CIFAR-10 in five tasks, at a scale for a CPU. Lay it over presets/photos.yaml. Nothing was tuned on this data set.
run: cifar10_cpu
seeds: [1]
data:
  source: parquet
  path: cifar10
train:
  steps: 1500
evaluation:
  references_per_class: 300
  every_task: false
