# A folder of photographs, learned in an autoencoder's latents: see docs/data.md. Set data.path for your own.
run: clothing
strategies: [finetune, experts, joint]
data:
  source: folder
  path: clothing
  image_size: {width: 96, height: 128}
model:
  autoencoder: stabilityai/sd-vae-ft-mse
  widths: [32, 64]
  class_maps: 4
  patch_size: 1
sampler:
  steps: 20
  guidance: 2.5
train:
  steps: 7000
  batch_size: 16
  learning_rate: 0.008
  label_dropout: 0.1
  # A mirrored latent is not the latent of the mirrored picture. The network is told of it, so no sample shows that.
  flip: true
replay:
  guidance: 1
backprop:
  batch_size: 24
  learning_rate: 0.0004
  sampler_steps: 8
joint:
  every_task: false
evaluation:
  samples_per_class: 32
  every_task: false
