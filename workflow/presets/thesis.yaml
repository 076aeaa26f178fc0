# The network of the thesis's Annex A (21.0M parameters) on full MNIST. It needs a GPU.
# The thesis states no training length, learning rate, sampler or replay size; those here are ours, and are not tuned.
run: thesis
strategies:
  [finetune, experience_replay, generative_replay, cl_rl, cl_rl_mixed, cl_rl_ts, cl_rl_ts_mixed, joint]
data:
  source: mnist
  split:
    validation: 0.1
model:
  prediction: noise
  widths: [64, 128, 256]
  layers_per_block: 3
  attention_levels: 2
  norm_groups: 32
  patch_size: 1
  class_channels: 8
  max_classes: 10
sampler:
  steps: 10
  order: 1
train:
  noise_levels: uniform
  steps: 2000
  batch_size: 128
  optimizer: adamw
  learning_rate: 0.0003
replay:
  generated_per_class: 1000
  batch_share: null
joint:
  every_task: false
ddpo:
  epochs: 25
  batches_per_epoch: 2
  batch_size: 40
  clip_ratio: 0.002
  learning_rate: 0.00001
  # The thesis's DDPO has neither groups nor an anchor.
  group_size: 1
  kl_weight: 0
compute:
  device: cuda
judge:
  steps: 2000
evaluation:
  samples_per_class: 500
  # This downloads Inception's weights.
  extra_metrics: [fid]
# The thesis's reward model has learned every class before the first task.
protocol:
  leak_free: false
