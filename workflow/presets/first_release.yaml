# The recipe of commit 9b9ea28. Lay another preset over it for other data.
run: first_release
model:
  prediction: velocity
  widths: [32, 64]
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
