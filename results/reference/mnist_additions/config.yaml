run: mnist_additions
seeds:
- 1
- 2
- 3
seeds_by_strategy: {}
strategies:
- experts
- generative_replay
- cl_rl_ts
baseline: null
custom_strategies: {}
methods: {}
rules: []
sweeps: []
start_from: null
data:
  source: mnist
  path: null
  configuration: null
  labels: null
  image_column: image
  label_column: label
  subfolders_are_classes: false
  class_names: {}
  learn_masks: false
  skip_unreadable: false
  fit: crop
  background: white
  white_level: null
  classes_per_task: 2
  class_order: null
  tasks: null
  sequence: null
  image_size: null
  channels: null
  prompts: {}
  split:
    validation: 0.1
    test: 0.2
    seed: 0
  limits:
    max_pixels: 210000000
    max_file_bytes: 100000000
    max_total_bytes: null
model:
  pretrained: null
  lora: null
  lora_rank: 4
  autoencoder: null
  prediction: flow
  widths:
  - 32
  layers_per_block: 1
  attention_levels: 0
  norm_groups: 8
  patch_size: 2
  class_channels: 0
  class_maps: null
  max_classes: 100
  transformer: null
  backbone: null
  objective: null
sampler:
  steps: 8
  eta: 1.0
  guidance: 1.0
  order: 2
train:
  steps: 300
  batch_size: 32
  optimizer: muon
  learning_rate: 0.014
  schedule: linear
  warmup: 0.05
  weight_decay: 0.0
  max_grad_norm: 1.0
  label_dropout: 0.0
  noise_levels: logit_normal
  flip: false
  shift: 0
  max_views: null
  stop_at_copies: false
  average: 0.0
replay:
  generated_per_class: 200
  guidance: null
  stored_per_class: 200
  stored_total: null
  stored_selection: balanced
  filter_candidates: 3
  batch_share: 0.4
distillation:
  weight: 0.5
  denoise_share: 0.0
  lowest_timestep: 0
ewc:
  diagonal_weight: 1.0
  rank1_weight: 3.0
  mas_weight: 0.1
  l2_weight: 0.001
  samples: 200
adapters:
  rank: 4
  learning_rate: null
  c_lora_weight: 1.0
experts:
  start: newest
  bits: 16
  learning_rate: null
joint:
  every_task: false
ddpo:
  estimator: importance_sampling
  epochs: 11
  inner_epochs: 1
  batches_per_epoch: 4
  batch_size: 20
  group_size: 4
  learning_rate: 0.0003
  weight_decay: 0.0001
  max_grad_norm: 1.0
  eta: 1.0
  clip_ratio: 0.0004
  kl_weight: 0.05
  clip_advantages: 5.0
  tracker_size: 64
  tracker_min_count: 8
  min_reward_std: 0.01
awm:
  steps: 50
  groups: 10
  group_size: 4
  learning_rate: 0.0005
  kl_weight: 0.19
  lowest_timestep: 200
  sampler_steps: 4
backprop:
  steps: 20
  batch_size: 40
  learning_rate: 0.0007
  sampler_steps: 5
encoder:
  weights: null
anchor:
  kl_weight: 0.15
rewards:
  mixed:
    cosine_weight: 0.5
    references_per_class: 32
  variety:
    weight: 2.0
    references_per_class: 32
  distribution:
    window: 12
classifier:
  epochs: 10
  batch_size: 64
  learning_rate: 0.001
  artifact_share: null
protocol:
  leak_free: true
classification:
  enabled: false
  steps: 200
  batch_size: 64
  learning_rate: 0.003
  noise: 0.2
  guidance: 0.1
  network: null
  frozen: true
stream:
  batch_size: 64
  blur: 0.0
  images_per_class: null
  rare_classes: null
  rare_share: 0.1
  points: 4
memory:
  budget: dcm_se
  dcm:
    se_threshold: 2000.0
    js_threshold: 40.0
    cluster_size: 128
    max_clusters: 15
    when_full: keep_first
learners:
  steps_per_batch:
    diffusion: 24.0
    vae: 96.0
    gan: 62.0
    wgan: 50.0
    wae: 100.0
    lts: 38.0
    lgm: 60.0
    mergan_stream: 42.0
    cndpm: 32.0
    cgkd_gan: 36.0
    cgkd_wae: 62.0
    cgkd_vae: 64.0
    classifier: 25.6
    experts: 25.6
  steps_scale: 1.0
  learning_rate: 0.002
  classifier_batch_size: 10
  experts:
    threshold: 0.025
    settling_steps: 120
    max_components: 12
  thresholds:
    lts: 4.0
    lgm: 8.0
    mergan_stream: 8.0
    cndpm: 1.25
    cgkd_gan: 0.2
    cgkd_wae: 0.2
    cgkd_vae: 0.2
  critic_steps: 5
  max_components: 16
  draw_from_student: false
  mergan:
    steps_ratio: 2.0
    alignment_weight: 0.001
judge:
  network: auto
  weights: null
  steps: 2000
  batch_size: 64
  learning_rate: 0.002
evaluation:
  samples_per_class: 200
  references_per_class: 1000
  split: test
  every_task: false
  draw: 0
  downstream_steps: 0
  extra_metrics: []
  custom_metrics: {}
  inception_weights: null
  dino_weights: null
compute:
  device: auto
  precision: auto
  threads: 1
  compile: auto
