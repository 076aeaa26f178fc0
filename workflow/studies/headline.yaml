# The README's table. Lay it over presets/mnist.yaml and tuned.yaml. Nothing was tuned on these seeds.
run: headline
seeds: [1, 2, 3]
strategies: [finetune, generative_replay, distillation, matched_replay, experts, joint]
evaluation: {downstream_steps: 0, every_task: false}
