# A check of faithful_replay against its nearest rivals. Lay it over presets/fashion_mnist.yaml.
# Nothing was tuned on this data set.
run: fashion_mnist
seeds: [1]
strategies: [joint, distillation, distillation_rank1_ewc, faithful_replay, experience_replay_20]
custom_strategies:
  # As many bytes as faithful_replay may keep.
  experience_replay_20: {base: experience_replay, settings: {replay: {stored_per_class: 20}}}
