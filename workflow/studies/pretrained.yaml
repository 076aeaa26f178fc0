# Two new classes from pretrained weights, beside training from scratch: about 25 minutes of one core.
# Lay it over presets/pretrained.yaml, with data.path at CIFAR-100 as parquet. The figures are in docs/photographs.md.
strategies: [finetune, adapters, faithful_replay, from_scratch]
custom_strategies:
  # presets/photos.yaml, for about as long as the others.
  from_scratch:
    base: faithful_replay
    settings:
      model: {pretrained: null, widths: [64]}
      sampler: {steps: 20, guidance: 2}
      train: {steps: 1000, batch_size: 32, learning_rate: 0.014, label_dropout: 0.1}
      replay: {guidance: 1}
data:
  source: parquet
  path: cifar100
  tasks: [[sunflower], [castle]]
train:
  steps: 50
evaluation:
  samples_per_class: 24
  downstream_steps: 0
