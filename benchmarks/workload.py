"""What both sides of the speed benchmark are asked to do."""

from dataclasses import dataclass

import numpy as np
import torch
import yaml

from diffreplay.config.data import ImageShape
from diffreplay.config.study import Study
from diffreplay.data.image_set import ImageSet
from diffreplay.fingerprint import WORKFLOW_ROOT
from diffreplay.learners.diffusion.backbones import new_denoiser
from diffreplay.learners.diffusion.denoiser import Denoiser
from diffreplay.methods.rewards.model import RewardClassifier

CLASSES = list(range(10))


@dataclass(frozen=True)
class Workload:
    study: Study
    device: torch.device
    samples: int

    @staticmethod
    def of(network: str, device: torch.device) -> "Workload":
        preset = yaml.safe_load((WORKFLOW_ROOT / "workflow/presets/thesis.yaml").read_bytes())
        config = {"model": preset["model"] if network == "thesis" else {}}
        if device.type != "cpu":
            steps, batch, trajectories, samples = 100, 64, 40, 1024
        elif network == "default":
            steps, batch, trajectories, samples = 20, 64, 40, 192
        else:
            steps, batch, trajectories, samples = 2, 8, 2, 4
            config["sampler"] = {"steps": 4}
        config["train"] = (preset["train"] if network == "thesis" else {}) | {"steps": steps, "batch_size": batch}
        config["ddpo"] = {"epochs": 1, "batch_size": trajectories}
        return Workload(Study.model_validate(config), device, samples)

    def images(self) -> ImageSet:
        pixels = np.random.default_rng(0).integers(256, size=(2000, 1, 28, 28), dtype=np.uint8)
        return ImageSet(pixels, np.arange(len(pixels)) % len(CLASSES), {label: str(label) for label in CLASSES})

    def model(self) -> Denoiser:
        """Until it is placed, this is diffusers' U-Net in eager fp32."""
        torch.manual_seed(0)
        model = new_denoiser(self.study.model, ImageShape())
        model.classes = {label: str(label) for label in CLASSES}
        return model.to(self.device)

    def classifier(self) -> RewardClassifier:
        torch.manual_seed(0)
        return RewardClassifier(1, 28, len(CLASSES)).to(self.device).requires_grad_(False)
