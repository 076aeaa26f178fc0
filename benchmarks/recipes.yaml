# For `python -m benchmarks.recipes`. `usual` is joint training as the MNIST preset has it; the rest get 0.4 of its steps.
short: {model: &narrow {widths: [16, 32], norm_groups: 4}, train: &short {steps: 800}}
flow: {model: {<<: *narrow, prediction: flow}, train: *short}
logit_normal: {model: *narrow, train: {<<: *short, noise_levels: logit_normal}}
patches_of_4: {model: {widths: [48], norm_groups: 4, patch_size: 4}, train: *short}
flow_logit_normal: {model: {<<: *narrow, prediction: flow}, train: {<<: *short, noise_levels: logit_normal}}
usual: {model: *narrow, train: {steps: 2000}}
stratified: {model: *narrow, train: {<<: *short, noise_levels: stratified}}
averaged: {model: *narrow, train: {<<: *short, average: 0.98}}
noise: {model: {<<: *narrow, prediction: noise}, train: *short}
