# All 70,000 images of FashionMNIST. They are downloaded, unless data.path names a folder with the four IDX files.
run: fashion_mnist
data:
  source: fashion_mnist
  split:
    validation: 0.1
joint:
  every_task: false
judge:
  steps: 2000
evaluation:
  samples_per_class: 200
