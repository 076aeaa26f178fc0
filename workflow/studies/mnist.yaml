# The reference study. Lay it over presets/mnist.yaml. Nothing was tuned on these seeds.
run: mnist
seeds: [1, 2, 3]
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
  - faithful_without_moments
  - faithful_at_all_timesteps
  - faithful_with_usual_share
seeds_by_strategy:
  faithful_without_moments: [1]
  faithful_at_all_timesteps: [1]
  faithful_with_usual_share: [1]
custom_strategies:
  # As many bytes as faithful_replay may keep.
  experience_replay_20: {base: experience_replay, settings: {replay: {stored_per_class: 20}}}
  # faithful_replay, less one of its parts.
  faithful_without_moments: {base: faithful_replay, correction: none}
  faithful_at_all_timesteps: {base: faithful_replay, settings: {distillation: {lowest_timestep: 0}}}
  faithful_with_usual_share: {base: faithful_replay, settings: {replay: {batch_share: null}}}
