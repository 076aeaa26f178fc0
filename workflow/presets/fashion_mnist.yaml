# All 70,000 images of FashionMNIST. They are downloaded, unless data.path names a folder with the four IDX files.
run: fashion_mnist
data:
  source: fashion_mnist
  split:
    validation: 0.1
# Half as wide as the default, so that a study of many runs fits a CPU.
model:
  widths: [16, 32]
  norm_groups: 4
joint:
  every_task: false
judge:
  steps: 2000
evaluation:
  samples_per_class: 200
