# Split MNIST. Lay it over presets/mnist.yaml and tuned.yaml. Nothing was tuned on these seeds.
run: mnist
seeds: [1, 2, 3]
strategies:
  [finetune, experience_replay, generative_replay, guided_replay, cl_rl_ts, faithful_replay, matched_replay, joint,
   longer_joint, distillation, distillation_rank1_ewc, adapters, agem_tuned, mas, l2, c_lora_tuned]
seeds_by_strategy: {l2: [1], c_lora_tuned: [1]}
custom_strategies:
  # It gets as much time as matched_replay takes.
  longer_joint: {base: joint, settings: {train: {steps: 630}}}
classification: {enabled: true}
evaluation: {downstream_steps: 0}
sweeps:
  # What it costs to let the classifier learn that real means new.
  - {strategies: [generative_replay], values: {classification.noise: [0]}}
