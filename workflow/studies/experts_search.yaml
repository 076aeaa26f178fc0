# Validation trials of experts and of joint, with one seed. Lay it over presets/mnist.yaml.
# A trial with a wide batch or with refinement takes fewer steps, so that all take about the same time.
# The four with the best wide batch and the best refinement also ran on FashionMNIST.
run: experts_search
seeds: [100]
evaluation: {split: validation, every_task: false, downstream_steps: 0}
train: {steps: 600}
strategies: [
  first, fresh, newest_8_bits, low_rank,
  newest, newest_slow, newest_fast, newest_wide, newest_wide_fast, newest_decayed, newest_refined, newest_gently_refined,
  joint, joint_slow, joint_fast, joint_wide, joint_wide_fast, joint_narrow, joint_averaged, joint_refined,
  joint_gently_refined]
custom_strategies:
  # Where an expert starts, and how small it can be.
  first: {base: experts, settings: {experts: {start: first}}}
  fresh: {base: experts, settings: {experts: {start: fresh}}}
  newest_8_bits: {base: experts, settings: {experts: {bits: 8}}}
  low_rank: {base: adapters, settings: {adapters: {rank: 16, learning_rate: 0.03}}}

  newest: {base: experts}
  newest_slow: {base: experts, settings: {experts: {learning_rate: 0.007}}}
  newest_fast: {base: experts, settings: {train: {learning_rate: 0.024}}}
  newest_wide: {base: experts, settings: {train: {steps: 360, batch_size: 64}}}
  newest_wide_fast: {base: experts, settings: {train: {steps: 360, batch_size: 64, learning_rate: 0.024}}}
  newest_decayed: {base: experts, settings: {train: {learning_rate: 0.024, weight_decay: 0.05}}}
  newest_refined: {base: experts, refiner: backprop, settings: {train: {steps: 300}}}
  newest_gently_refined:
    {base: experts, refiner: backprop, settings: {train: {steps: 300}, backprop: {learning_rate: 0.0002}}}

  joint_slow: {base: joint, settings: {train: {learning_rate: 0.007}}}
  joint_fast: {base: joint, settings: {train: {learning_rate: 0.024}}}
  joint_wide: {base: joint, settings: {train: {steps: 360, batch_size: 64}}}
  joint_wide_fast: {base: joint, settings: {train: {steps: 360, batch_size: 64, learning_rate: 0.024}}}
  joint_narrow: {base: joint, settings: {train: {steps: 900, batch_size: 16}}}
  joint_averaged: {base: joint, settings: {train: {average: 0.99}}}
  joint_refined: {base: joint, refiner: backprop, settings: {train: {steps: 300}, backprop: {steps: 100}}}
  joint_gently_refined:
    {base: joint, refiner: backprop, settings: {train: {steps: 300}, backprop: {steps: 100, learning_rate: 0.0002}}}
