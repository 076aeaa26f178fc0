# The gain from refinement and from a filter, as the generator grows stronger. Lay it over presets/thesis_small.yaml.
sweeps:
  - {strategies: [generative_replay, cl_rl_ts, filtered_replay], values: {train.steps: [150, 300]}}
