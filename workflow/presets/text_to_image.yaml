# A LoRA on Stable Diffusion, by diffusers' DreamBooth recipe: see docs/text_to_image.md. It needs a GPU.
# Set data.path for your own pictures. For SDXL, take 1024 pixels and a rate of 0.0001.
run: text_to_image
strategies: [finetune, distillation, experts]
data:
  source: folder
  path: clothing
  image_size: 512
model:
  pretrained: stable-diffusion-v1-5/stable-diffusion-v1-5
sampler:
  steps: 25
  guidance: 7.5
  eta: 0
  order: 1
train:
  steps: 500
  batch_size: 4
  optimizer: adamw
  learning_rate: 0.0005
  weight_decay: 0.01
  noise_levels: uniform
  warmup: 0
  schedule: constant
# Each LoRA then holds its own classes alone, and can be shared without the others.
experts:
  start: fresh
replay:
  generated_per_class: 32
  guidance: 3
  batch_share: 0.5
distillation:
  weight: 2
backprop:
  batch_size: 4
  learning_rate: 0.0001
ddpo:
  batch_size: 8
joint:
  every_task: false
evaluation:
  samples_per_class: 16
  every_task: false
