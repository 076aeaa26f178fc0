# Two more rows for mnist.yaml's table, and the replay that cl_rl_ts refines. Lay it over presets/mnist.yaml.
run: mnist_additions
seeds: [1, 2, 3]
strategies: [experts, generative_replay, cl_rl_ts]
evaluation: {downstream_steps: 0, every_task: false}
