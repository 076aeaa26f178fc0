# For `python -m benchmarks.recipes`. Each differs from `default` as it says, and gets about as much time.
default: {train: {steps: 500}}
first_order: {train: {steps: 500}, sampler: {order: 1}}
velocity: {train: {steps: 500}, model: {prediction: velocity}}
noise: {train: {steps: 500}, model: {prediction: noise}}
uniform: {train: {steps: 500, noise_levels: uniform}}
stratified: {train: {steps: 500, noise_levels: stratified}}
averaged: {train: {steps: 500, average: 0.98}}
no_maps: {train: {steps: 400}, model: {class_maps: 0}}
two_levels: {train: {steps: 450}, model: {widths: [16, 32], norm_groups: 4}}
transformer: {train: {steps: 250}, model: {transformer: {width: 64, layers: 4}, patch_size: 4}}
