"""The diffusion learner: a backbone, an objective and a sampler."""
