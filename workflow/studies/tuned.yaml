# The best trial of each family in family_search.yaml, as strategies for the other studies. Lay it under one of them.
custom_strategies:
  experience_replay_tuned: {base: experience_replay, settings: {replay: &share {batch_share: 0.4}}}
  # As many bytes as faithful_replay may keep.
  experience_replay_20: {base: experience_replay, settings: {replay: {stored_per_class: 20, batch_share: 0.4}}}
  generative_replay_tuned: {base: generative_replay, settings: {replay: *share}}
  # This is faithful_replay without its moments.
  distillation_tuned: {base: distillation, settings: &heavy {replay: *share, distillation: {weight: 2, lowest_timestep: 100}}}
  rank1_ewc_tuned: {base: distillation_rank1_ewc, settings: *heavy}
  adapters_tuned: {base: adapters, settings: {adapters: {rank: 16, learning_rate: 0.03}}}
