run: stream
seeds:
- 0
seeds_by_strategy: {}
strategies:
- dcm_se
- dcm_js
- reservoir
- reservoir_as_js
- spread
- no_memory
- dcm_se_vae
- reservoir_vae
- dcm_se_gan
- reservoir_gan
- reservoir_classifier
- mmd_experts
custom_strategies:
  reservoir_as_js:
    base: reservoir
    replay: none
    replay_loss: denoise
    selection: all
    correction: none
    refinement: none
    reward: classifier
    anchored: false
    penalty: null
    memory: reservoir
    learner: diffusion
    settings:
      memory:
        budget: dcm_js
sweeps: []
start_from: null
data:
  source: mnist_5k
  path: null
  image_column: image
  label_column: label
  classes_per_task: 2
  class_order: null
  tasks: null
  sequence: null
  image_size: null
  channels: null
  split:
    validation: 0.2
    test: 0.2
    seed: 0
  limits:
    max_pixels: 64000000
    max_file_bytes: 100000000
    max_total_bytes: 4000000000
model:
  widths:
  - 16
  - 32
  layers_per_block: 1
  attention_levels: 0
  norm_groups: 4
  patch_size: 2
  class_channels: 0
  max_classes: 100
sampler:
  steps: 10
  eta: 1.0
  guidance: 1.0
train:
  steps: 400
  batch_size: 32
  optimizer: muon
  learning_rate: 0.014
  warmup: 0.05
  weight_decay: 0.0
  max_grad_norm: 1.0
  label_dropout: 0.0
replay:
  generated_per_class: 200
  stored_per_class: 200
  stored_total: null
  stored_selection: balanced
  filter_candidates: 3
  batch_share: null
distillation:
  weight: 0.5
  denoise_share: 0.0
  lowest_timestep: 0
ewc:
  diagonal_weight: 1.0
  rank1_weight: 3.0
  samples: 200
joint:
  every_task: true
ddpo:
  estimator: importance_sampling
  epochs: 15
  inner_epochs: 1
  batches_per_epoch: 2
  batch_size: 40
  learning_rate: 0.0001
  weight_decay: 0.0001
  max_grad_norm: 1.0
  eta: 1.0
  clip_ratio: 0.002
  clip_advantages: 5.0
  tracker_size: 64
  tracker_min_count: 8
  min_reward_std: 0.01
anchor:
  kl_weight: 0.04
rewards:
  mixed:
    cosine_weight: 0.5
    references_per_class: 32
  variety:
    weight: 2.0
    references_per_class: 32
classifier:
  epochs: 10
  batch_size: 64
  learning_rate: 0.001
  artifact_share: null
protocol:
  leak_free: false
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
    se_threshold: null
    js_threshold: null
    cluster_size: 128
    max_clusters: 15
    when_full: keep_first
learners:
  steps_per_batch:
    diffusion: 24.0
    vae: 24.0
    gan: 32.0
    classifier: 25.6
    experts: 25.6
  learning_rate: 0.002
  classifier_batch_size: 10
  experts:
    threshold: 0.025
    settling_steps: 120
    max_components: 12
judge:
  steps: 1000
  batch_size: 64
  learning_rate: 0.002
evaluation:
  samples_per_class: 100
  references_per_class: 1000
  split: test
  draw: 0
  extra_metrics: []
  inception_weights: null
  dino_weights: null
compute:
  device: auto
  precision: auto
  threads: 1
  compile: auto
