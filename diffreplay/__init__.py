"""Continual learning for image diffusion models. The public Python interface is `diffreplay.api`."""
