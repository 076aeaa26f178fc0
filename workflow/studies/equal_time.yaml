# Experts beside joint at equal time, each as it won experts_search.yaml on MNIST. Lay it over presets/mnist.yaml.
run: equal_time
seeds: [1, 2, 3]
strategies: [tuned_experts, tuned_joint]
custom_strategies:
  tuned_experts: {base: experts, settings: {train: {steps: 360, batch_size: 64}}}
  tuned_joint: {base: joint, settings: {train: {steps: 360, batch_size: 64}}}
evaluation: {downstream_steps: 0, every_task: false}
