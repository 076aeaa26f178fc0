# The network and recipe of commit 9b9ea28's presets, for the runs in results/reference that are from it. Lay it over a study.
model:
  prediction: velocity
  widths: [16, 32]
  norm_groups: 4
  class_maps: 0
sampler:
  steps: 10
  order: 1
train:
  steps: 400
  noise_levels: uniform
ddpo:
  epochs: 15
  learning_rate: 0.0001
learners:
  steps_per_batch: {vae: 24, gan: 32}
