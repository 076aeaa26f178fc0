# Split FashionMNIST. Lay it over presets/fashion_mnist.yaml and tuned.yaml. Nothing was tuned on these seeds.
run: fashion_mnist
seeds: [1, 2, 3]
strategies:
  [finetune, experience_replay, generative_replay, guided_replay, cl_rl_ts, faithful_replay, matched_replay, joint]
classification: {enabled: true}
evaluation: {downstream_steps: 0, every_task: false}
sweeps:
  - {strategies: [generative_replay], values: {classification.noise: [0]}}
