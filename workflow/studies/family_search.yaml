# Four validation trials for each family of remedies, with one seed. Lay it over presets/mnist.yaml.
run: family_search
seeds: [100]
evaluation:
  split: validation
# The trials without `share` give replay the old classes' share of each batch.
replay: {batch_share: null}
strategies: [joint,
  stored_200, stored_200_share, stored_20, stored_20_share,
  projected_200, projected_200_share, projected_20, projected_20_share,
  generated_200, generated_200_share, generated_600, generated_600_share,
  distilled_light, distilled_light_share, distilled_heavy, distilled_heavy_share,
  diagonal, diagonal_share, rank1, rank1_share,
  l2_lightest, l2_light, l2_heavy, l2_heaviest,
  mas_lightest, mas_light, mas_heavy, mas_heaviest,
  adapters_4, adapters_4_fast, adapters_16, adapters_16_fast,
  c_lora_light, c_lora_light_fast, c_lora_heavy, c_lora_heavy_fast,
  faithful_300, faithful_300_share, faithful_100, faithful_100_share]
custom_strategies:
  stored_200: {base: experience_replay}
  stored_200_share: {base: experience_replay, settings: {replay: &share {batch_share: 0.4}}}
  stored_20: {base: experience_replay, settings: {replay: {stored_per_class: 20}}}
  stored_20_share: {base: experience_replay, settings: {replay: {stored_per_class: 20, batch_share: 0.4}}}

  projected_200: {base: agem}
  projected_200_share: {base: agem, settings: {replay: *share}}
  projected_20: {base: agem, settings: {replay: {stored_per_class: 20}}}
  projected_20_share: {base: agem, settings: {replay: {stored_per_class: 20, batch_share: 0.4}}}

  generated_200: {base: generative_replay}
  generated_200_share: {base: generative_replay, settings: {replay: *share}}
  generated_600: {base: generative_replay, settings: {replay: {generated_per_class: 600}}}
  generated_600_share: {base: generative_replay, settings: {replay: {generated_per_class: 600, batch_share: 0.4}}}

  distilled_light: {base: distillation}
  distilled_light_share: {base: distillation, settings: {replay: *share}}
  distilled_heavy: {base: distillation, settings: {distillation: &heavy {weight: 2, lowest_timestep: 100}}}
  distilled_heavy_share: {base: distillation, settings: {distillation: *heavy, replay: *share}}

  diagonal: {base: distillation_ewc, settings: {distillation: *heavy}}
  diagonal_share: {base: distillation_ewc, settings: {distillation: *heavy, replay: *share}}
  rank1: {base: distillation_rank1_ewc, settings: {distillation: *heavy}}
  rank1_share: {base: distillation_rank1_ewc, settings: {distillation: *heavy, replay: *share}}

  l2_lightest: {base: l2, settings: {ewc: {l2_weight: 0.0001}}}
  l2_light: {base: l2, settings: {ewc: {l2_weight: 0.001}}}
  l2_heavy: {base: l2, settings: {ewc: {l2_weight: 0.01}}}
  l2_heaviest: {base: l2, settings: {ewc: {l2_weight: 0.1}}}

  mas_lightest: {base: mas, settings: {ewc: {mas_weight: 0.01}}}
  mas_light: {base: mas, settings: {ewc: {mas_weight: 0.1}}}
  mas_heavy: {base: mas, settings: {ewc: {mas_weight: 1}}}
  mas_heaviest: {base: mas, settings: {ewc: {mas_weight: 10}}}

  # Adapters replay nothing, so their learning rate takes the place of the share.
  adapters_4: {base: adapters}
  adapters_4_fast: {base: adapters, settings: {adapters: {learning_rate: 0.03}}}
  adapters_16: {base: adapters, settings: {adapters: {rank: 16}}}
  adapters_16_fast: {base: adapters, settings: {adapters: {rank: 16, learning_rate: 0.03}}}

  c_lora_light: {base: c_lora, settings: {adapters: {rank: 16, c_lora_weight: 1}}}
  c_lora_light_fast: {base: c_lora, settings: {adapters: {rank: 16, c_lora_weight: 1, learning_rate: 0.03}}}
  c_lora_heavy: {base: c_lora, settings: {adapters: {rank: 16, c_lora_weight: 100}}}
  c_lora_heavy_fast: {base: c_lora, settings: {adapters: {rank: 16, c_lora_weight: 100, learning_rate: 0.03}}}

  faithful_300:
    base: faithful_replay
    settings: {distillation: &coarse {weight: 1.0, lowest_timestep: 300}, replay: &by_classes {batch_share: null}}
  faithful_300_share: {base: faithful_replay, settings: {distillation: *coarse}}
  faithful_100: {base: faithful_replay, settings: {distillation: *heavy, replay: *by_classes}}
  faithful_100_share: {base: faithful_replay, settings: {distillation: *heavy}}
