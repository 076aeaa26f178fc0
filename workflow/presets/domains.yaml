# One data set after another, in colour. Lay it over rivals.yaml.
run: domains
data:
  sequence: [{source: fashion_mnist}, {source: cifar10}]
stream:
  images_per_class: 1000
learners:
  steps_scale: 0.135
evaluation:
  samples_per_class: 25
