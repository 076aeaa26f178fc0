# The reference study. Lay it over presets/fashion_mnist.yaml and tuned.yaml. Nothing was tuned on these seeds.
run: fashion_mnist
seeds: [1]
evaluation:
  every_task: false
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
  - experience_replay_20
  - filtered_replay
  - faithful_rl
  - faithful_filter
  - faithful_usual_share
  - faithful_light
seeds_by_strategy:
  joint: [1, 2, 3]
  faithful_replay: [1, 2, 3]
  distillation_tuned: [1, 2, 3]
  experience_replay_20: [1, 2, 3]
  faithful_rl: [1, 2, 3]
  faithful_filter: [1, 2, 3]
custom_strategies:
  # Distillation asks the model that goes on, so that is the one to refine. A teacher would only pick the questions.
  faithful_rl: {base: faithful_replay, refinement: direct, settings: &leak_free {protocol: {leak_free: true}}}
  faithful_filter: {base: faithful_replay, selection: filter, settings: *leak_free}
  # faithful_replay, less one of its parts.
  faithful_usual_share: {base: faithful_replay, settings: {replay: {batch_share: null}}}
  faithful_light: {base: faithful_replay, settings: {distillation: {weight: 0.5, lowest_timestep: 0}}}
# These results were measured with a reward model that knows every class, as the thesis's does.
protocol: {leak_free: false}
