# A folder of photographs, learned in an autoencoder's latents: see docs/data.md. Set data.path for your own.
run: clothing
strategies: [finetune, matched_replay, joint]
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
# There is no flip, because a mirrored latent is not the latent of the mirrored picture.
train:
  steps: 4000
  batch_size: 16
  learning_rate: 0.008
  label_dropout: 0.1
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
