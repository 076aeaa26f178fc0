# Photographs from a pretrained model: see docs/data.md. Set data.source and data.path for your own.
# That model has seen all of CIFAR-10, so a study of CIFAR-10 from it is no continual learning.
run: pretrained
strategies: [finetune, adapters, experts]
data:
  source: svhn
model:
  pretrained: google/ddpm-cifar10-32
train:
  steps: 100
  batch_size: 8
  learning_rate: 0.001
  flip: true
adapters:
  learning_rate: 0.006
replay:
  generated_per_class: 128
joint:
  every_task: false
evaluation:
  samples_per_class: 32
