# DDPO as cl_rl_ts has it in the tables of all strategies: one update on each round, with no groups and no anchor.
ddpo:
  {epochs: 16, batches_per_epoch: 1, batch_size: 40, group_size: 1, learning_rate: 0.0001, clip_ratio: 0.002, kl_weight: 0}
