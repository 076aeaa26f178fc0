# Does refinement help? Lay it over presets/mnist.yaml or presets/fashion_mnist.yaml, and name the run.
seeds: [1, 2, 3]
strategies:
  [generative_replay, longer_replay, refined_replay, matched_replay, joint, longer_joint, refined_joint,
   ddpo_distribution, ddpo_classifier]
custom_strategies:
  refined_replay: {base: generative_replay, refiner: backprop}
  # As much time as refined_replay takes, and as much as matched_replay takes.
  longer_replay: {base: generative_replay, settings: {train: {steps: 600}}}
  longer_joint: {base: joint, settings: {train: {steps: 700}}}
  # It is trained once, so it gets the steps of all five refinements at once.
  refined_joint: {base: joint, refiner: backprop, settings: {backprop: {steps: 100}}}
  # The best trials of ddpo_search.yaml: with our reward, and with either of the thesis's.
  ddpo_distribution: {base: cl_rl, reward: distribution, settings: {ddpo: {learning_rate: 0.0001}}}
  ddpo_classifier: {base: cl_rl, settings: {ddpo: {learning_rate: 0.0001, epochs: 16, batches_per_epoch: 1}}}
  matched_with_moments: {base: matched_replay, correction: moments}
evaluation:
  every_task: false
  downstream_steps: 0
  extra_metrics: [fd_encoder]
sweeps:
  # A second judge, which had no part in tuning. It is slow, so it sees fewer images.
  - strategies: [generative_replay, longer_replay, refined_replay, matched_replay, joint]
    values: {judge.network: [dinov2], evaluation.samples_per_class: [40], evaluation.references_per_class: [100]}
