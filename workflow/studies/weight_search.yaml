# The search behind the default weights of distillation and EWC. Lay it over presets/mnist.yaml.
run: weight_search
seeds: [100]
data:
  class_order: [0, 1, 2, 3, 4, 5]
judge:
  steps: 1200
evaluation:
  split: validation
strategies:
  [weight=0.1, weight=0.25, weight=0.5, weight=0.75, weight=2,
   diagonal=0.1, diagonal=1, diagonal=10, rank1=0.1, rank1=3, rank1=100]
custom_strategies:
  weight=0.1: {base: distillation, settings: {distillation: {weight: 0.1}}}
  weight=0.25: {base: distillation, settings: {distillation: {weight: 0.25}}}
  weight=0.5: {base: distillation, settings: {distillation: {weight: 0.5}}}
  weight=0.75: {base: distillation, settings: {distillation: {weight: 0.75}}}
  weight=2: {base: distillation, settings: {distillation: {weight: 2}}}
  diagonal=0.1: {base: distillation_ewc, settings: {distillation: {weight: 0.75}, ewc: {diagonal_weight: 0.1}}}
  diagonal=1: {base: distillation_ewc, settings: {distillation: {weight: 0.75}, ewc: {diagonal_weight: 1}}}
  diagonal=10: {base: distillation_ewc, settings: {distillation: {weight: 0.75}, ewc: {diagonal_weight: 10}}}
  rank1=0.1: {base: distillation_rank1_ewc, settings: {distillation: {weight: 0.75}, ewc: {rank1_weight: 0.1}}}
  rank1=3: {base: distillation_rank1_ewc, settings: {distillation: {weight: 0.75}, ewc: {rank1_weight: 3}}}
  rank1=100: {base: distillation_rank1_ewc, settings: {distillation: {weight: 0.75}, ewc: {rank1_weight: 100}}}
