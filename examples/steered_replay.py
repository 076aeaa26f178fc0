"""Replay whose sampler is steered, at each step, towards images that the reward model takes for their class."""

import torch

from diffreplay.api import Method


class SteeredReplay(Method):
    uses_reward_model = True

    def __init__(self, strength=1.0):
        self.strength = strength

    def make_replay(self, task):
        def steer(step):
            with torch.enable_grad():
                clean = step.clean.detach().requires_grad_()
                fit = task.reward_model(clean).log_softmax(1)[range(len(clean)), step.labels].sum()
                step.clean = (clean + self.strength * step.spread * torch.autograd.grad(fit, clean)[0]).clamp(-1, 1)

        return task.sample(task.per_class, callback=steer)
