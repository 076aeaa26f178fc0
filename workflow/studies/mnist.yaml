# The reference study. Lay it over presets/mnist.yaml and tuned.yaml. Nothing was tuned on these seeds.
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
  - faithful_replay
  - distillation_tuned
  - experience_replay_tuned
  - experience_replay_20
  - generative_replay_tuned
  - rank1_ewc_tuned
  - adapters_tuned
  - filtered_replay
seeds_by_strategy:
  generative_replay_tuned: [1]
  rank1_ewc_tuned: [1]
  adapters_tuned: [1]
  filtered_replay: [1]
# These results were measured with a reward model that knows every class, as the thesis's does.
protocol: {leak_free: false}
