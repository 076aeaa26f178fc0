# The same on FashionMNIST, where both won with refinement. Lay it over presets/fashion_mnist.yaml.
run: equal_time_fashion
seeds: [1, 2, 3]
strategies: [tuned_experts, tuned_joint]
custom_strategies:
  tuned_experts: {base: experts, refiner: backprop}
  tuned_joint: {base: joint, refiner: backprop, settings: {backprop: {steps: 100}}}
evaluation: {downstream_steps: 0, every_task: false}
