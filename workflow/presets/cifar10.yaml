# CIFAR-10 in five tasks at the published scale: a U-Net of 36M parameters, for 200 epochs a task. It needs a GPU.
# The rate and the other training settings are the usual ones for such a network, and are not tuned.
run: cifar10
strategies: [finetune, experience_replay, generative_replay, distillation, experts, adapters, joint]
data:
  source: cifar10
  split:
    validation: 0.1
model:
  widths: [128, 256, 256, 256]
  layers_per_block: 2
  attention_levels: 1
  norm_groups: 32
  patch_size: 1
  max_classes: 10
sampler:
  steps: 50
train:
  steps: 14000
  batch_size: 128
  optimizer: adamw
  learning_rate: 0.0002
  average: 0.999
  flip: true
replay:
  generated_per_class: 1000
adapters:
  rank: 16
  learning_rate: 0.001
joint:
  every_task: false
compute:
  device: cuda
evaluation:
  samples_per_class: 1000
