# Eight validation trials each for experts and for joint, with one seed. Lay it over presets/mnist.yaml or
# presets/fashion_mnist.yaml. A refined trial trains for half as many steps, so that all take about the same time.
run: experts_search
seeds: [100]
evaluation: {split: validation, every_task: false, downstream_steps: 0}
train: {steps: 600}
strategies: [
  newest, first, fresh, newest_slow, newest_8_bits, low_rank, newest_refined, newest_gently_refined,
  joint, joint_slow, joint_fast, joint_wide_batch, joint_narrow_batch, joint_averaged, joint_refined,
  joint_gently_refined]
custom_strategies:
  newest: {adapter: expert}
  first: {adapter: expert, settings: {experts: {start: first}}}
  fresh: {adapter: expert, settings: {experts: {start: fresh}}}
  newest_slow: {adapter: expert, settings: {experts: {learning_rate: 0.007}}}
  newest_8_bits: {adapter: expert, settings: {experts: {bits: 8}}}
  low_rank: {base: adapters, settings: {adapters: {rank: 16, learning_rate: 0.03}}}
  newest_refined: {adapter: expert, refiner: backprop, settings: {train: {steps: 300}}}
  newest_gently_refined:
    {adapter: expert, refiner: backprop, settings: {train: {steps: 300}, backprop: {learning_rate: 0.0002}}}

  joint_slow: {base: joint, settings: {train: {learning_rate: 0.007}}}
  joint_fast: {base: joint, settings: {train: {learning_rate: 0.024}}}
  joint_wide_batch: {base: joint, settings: {train: {steps: 360, batch_size: 64}}}
  joint_narrow_batch: {base: joint, settings: {train: {steps: 900, batch_size: 16}}}
  joint_averaged: {base: joint, settings: {train: {average: 0.99}}}
  joint_refined: {base: joint, refiner: backprop, settings: {train: {steps: 300}, backprop: {steps: 100}}}
  joint_gently_refined:
    {base: joint, refiner: backprop, settings: {train: {steps: 300}, backprop: {steps: 100, learning_rate: 0.0002}}}
