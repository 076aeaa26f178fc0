# Five times the sampler's steps, for replay and for scoring. Lay it over presets/mnist.yaml and tuned.yaml.
run: finer_sampler
seeds: [1]
strategies: [faithful_replay, distillation_tuned, experience_replay_20, joint]
sampler:
  steps: 40
evaluation:
  every_task: false
