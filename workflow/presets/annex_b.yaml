# The thesis's Annex B, on digits 0 and 1: how far the Fréchet distance scatters at each sample size, and what DDPO's
# epochs and inner epochs do to quality. finetune is the model before DDPO.
run: annex_b
strategies: [finetune, cl_rl]
sweeps:
  # The thesis starts at 2 images, which is too few for precision and recall.
  - strategies: [finetune]
    values:
      evaluation.samples_per_class: [5, 20, 50, 200, 500]
      evaluation.draw: [0, 1, 2, 3, 4]
  - strategies: [cl_rl]
    values:
      ddpo.epochs: [2, 5, 10, 20]
  - strategies: [cl_rl]
    values:
      ddpo.inner_epochs: [1, 2, 5, 10, 20]
      ddpo.epochs: [1]
# The thesis's DDPO has neither groups nor an anchor.
ddpo:
  {batches_per_epoch: 1, batch_size: 40, group_size: 1, learning_rate: 0.0001, clip_ratio: 0.002, kl_weight: 0}
data:
  source: mnist
  tasks: [[0, 1]]
  split:
    validation: 0.1
evaluation:
  samples_per_class: 200
# The thesis's reward model has learned every class before the first task.
protocol:
  leak_free: false
