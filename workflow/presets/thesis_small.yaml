# The thesis's regime on a CPU: one network of shared weights, trained so briefly that it draws only eight digits in ten
# rightly after its first task. It has the thesis's seven strategies, and three controls that the thesis lacks.
run: thesis_small
seeds: [1, 2, 3]
strategies:
  [generative_replay, finetune, experience_replay, cl_rl, cl_rl_mixed, cl_rl_ts, cl_rl_ts_mixed,
   filtered_replay, longer_replay, awm_distribution]
custom_strategies:
  # It trains for about as long as cl_rl_ts takes in all.
  longer_replay: {base: generative_replay, settings: {train: {steps: 300}}}
  awm_distribution: {base: generative_replay, refiner: awm, reward: distribution, settings: {awm: {steps: 40}}}
data:
  source: mnist
  split:
    validation: 0.1
model:
  widths: [16, 32]
  # The thesis predicts the noise, from which a network of this size draws only snow.
  prediction: velocity
train:
  steps: 50
replay:
  generated_per_class: 100
ddpo:
  epochs: 5
classifier:
  epochs: 2
judge:
  steps: 2000
evaluation:
  samples_per_class: 100
  references_per_class: 300
  downstream_steps: 0
  every_task: false
# The thesis's reward model has learned every class before the first task.
protocol:
  leak_free: false
