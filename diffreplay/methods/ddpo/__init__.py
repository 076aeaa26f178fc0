"""Refinement of a diffusion model by reinforcement learning."""
