# The same trials for DDPO with each reward. One model learns all classes at once, and each trial refines it once, for
# about as long as backprop takes. Lay it over presets/fashion_mnist.yaml.
run: ddpo_search
seeds: [100]
strategies: [generative_replay, backprop, distribution, classifier, mixed]
custom_strategies:
  backprop: {base: generative_replay, refiner: backprop}
  distribution: {base: cl_rl, reward: distribution}
  classifier: {base: cl_rl}
  mixed: {base: cl_rl_mixed}
data:
  classes_per_task: 10
  split: {validation: 0.7}
train: {steps: 600}
ddpo: {epochs: 8, batches_per_epoch: 2, batch_size: 40, group_size: 1, clip_ratio: 0.002, kl_weight: 0}
judge: {steps: 1000}
evaluation: {split: validation, samples_per_class: 100, references_per_class: 400, downstream_steps: 0}
sweeps:
  - strategies: &rewards [distribution, classifier, mixed]
    values: {ddpo.learning_rate: &rates [0.00001, 0.00003, 0.0001, 0.0003]}
  # A fresh batch for every update.
  - strategies: *rewards
    values: {ddpo.learning_rate: *rates, ddpo.epochs: [16], ddpo.batches_per_epoch: [1]}
  # Fewer updates, with less noise in each.
  - strategies: *rewards
    values: {ddpo.learning_rate: *rates, ddpo.epochs: [4], ddpo.batches_per_epoch: [1], ddpo.batch_size: [160]}
