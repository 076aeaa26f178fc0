# The reference study. Lay it over presets/fashion_mnist.yaml. Nothing was tuned on this data set.
run: fashion_mnist
seeds: [1]
strategies:
  - finetune
  - experience_replay
  - generative_replay
  - cl_rl
  - cl_rl_mixed
  - cl_rl_ts
  - cl_rl_ts_mixed
  - joint
  - distillation
  - distillation_ewc
  - distillation_rank1_ewc
  - filtered_replay
  - cl_rl_ts_kl
  - faithful_replay
  - experience_replay_20
seeds_by_strategy:
  joint: [1, 2, 3]
  generative_replay: [1, 2, 3]
  cl_rl_ts: [1, 2, 3]
  distillation: [1, 2, 3]
  faithful_replay: [1, 2, 3]
custom_strategies:
  # As many bytes as faithful_replay may keep.
  experience_replay_20: {base: experience_replay, settings: {replay: {stored_per_class: 20}}}
