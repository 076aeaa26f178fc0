# A stream in which every second digit is ten times rarer. Lay it over presets/stream.yaml.
# spread was designed on the stream in which the even digits are rare, with seed 100.
run: rare_classes
seeds: [1, 2, 3]
strategies: [dcm_se, reservoir, spread]
data:
  source: mnist
  split:
    validation: 0.1
stream:
  images_per_class: 2000
  rare_classes: [1, 3, 5, 7, 9]
  points: 2
learners:
  steps_per_batch: {diffusion: 6}
judge:
  steps: 2000
evaluation:
  samples_per_class: 200
