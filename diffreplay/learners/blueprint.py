"""The learners other than diffusion: making, saving and loading them."""

from pathlib import Path

from diffreplay.checkpoints import reading, save_checkpoint
from diffreplay.config.base import Settings
from diffreplay.config.data import ImageShape
from diffreplay.config.stream import Experts, LearnerName
from diffreplay.learners.base import Learner
from diffreplay.learners.classifier import Classifier
from diffreplay.learners.experts import GrowingExperts
from diffreplay.learners.gan import Gan
from diffreplay.learners.vae import Vae

KINDS = {"vae": "VAE", "gan": "GAN", "classifier": "stream classifier", "experts": "set of experts"}


class Blueprint(Settings):
    """All that is needed to rebuild a learner."""

    learner: LearnerName
    shape: ImageShape
    max_classes: int
    experts: Experts

    def build(self) -> Learner:
        match self.learner:
            case "vae":
                return Vae(self.shape)
            case "gan":
                return Gan(self.shape)
            case "classifier":
                return Classifier(self.shape, self.max_classes)
        return GrowingExperts(self.shape, self.max_classes, self.experts)


def save_learner(path: Path, learner: Learner, blueprint: Blueprint) -> None:
    description = {"blueprint": blueprint.model_dump(), "classes": list(learner.classes.items())}
    save_checkpoint(path, KINDS[blueprint.learner], learner.state_dict(), description)


def load_learner(path: Path, name: LearnerName) -> Learner:
    with reading(path, KINDS[name]) as (weights, description):
        learner = Blueprint(**description["blueprint"]).build()
        learner.load_state_dict(weights)
        learner.classes = dict(description["classes"])
    return learner.eval()
