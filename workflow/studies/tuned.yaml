# The winners of family_search.yaml that are not defaults. Lay it under a study of your own.
distillation: {weight: 2, lowest_timestep: 100}
adapters: {rank: 16, learning_rate: 0.03}
# These two won with other values than the strategies that share their settings.
custom_strategies:
  agem_tuned: {base: agem, settings: {replay: {batch_share: null}}}
  c_lora_tuned: {base: c_lora, settings: {adapters: {learning_rate: null, c_lora_weight: 100}}}
