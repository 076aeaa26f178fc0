# Does refinement hold over a longer run? Lay it over presets/mnist.yaml and ten_tasks.yaml.
run: refinement_ten_tasks
strategies: [matched_replay, joint]
evaluation:
  every_task: false
  extra_metrics: [fd_encoder]
