"""The class-conditional diffusion model: its networks, its objectives and its sampler."""
