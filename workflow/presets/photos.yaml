# Photographs from scratch, on a CPU: see docs/data.md. Set data.source and data.path for your own.
run: photos
strategies: [finetune, experts, joint]
data:
  source: cifar10
model:
  widths: [64]
sampler:
  steps: 20
  guidance: 2
train:
  steps: 3500
  label_dropout: 0.1
  flip: true
replay:
  guidance: 1
joint:
  every_task: false
