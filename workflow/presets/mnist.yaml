# All 70,000 images of MNIST. They are downloaded, unless data.path names a folder with the four IDX files.
run: mnist
data:
  source: mnist
  split:
    validation: 0.1
joint:
  every_task: false
judge:
  steps: 2000
evaluation:
  samples_per_class: 200
