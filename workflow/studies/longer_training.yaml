# Four times the training. Lay it over presets/mnist.yaml and tuned.yaml.
run: longer_training
seeds: [1]
strategies: [faithful_replay, distillation_tuned, experience_replay_20, joint]
train:
  steps: 1200
evaluation:
  every_task: false
