"""Putting a model, a reward and DDPO together."""

from diffreplay.errors import DiffreplayError, caveat
from diffreplay.hardware import Hardware
from diffreplay.learners.diffusion.denoiser import Denoiser
from diffreplay.methods.ddpo.policy_gradient import Anchor, network_calls, refine
from diffreplay.methods.rewards.context import RewardContext, load_reward
from diffreplay.methods.rewards.model import RewardClassifier
from diffreplay.seeds import derive_seed
from diffreplay.stages import DdpoRefine
from diffreplay.training.history import History
from diffreplay.training.resuming import Resumable
from diffreplay.training.state import frozen_copy


def refine_with_reward(
    model: Denoiser, classifier: RewardClassifier, settings: DdpoRefine, hardware: Hardware, resumable: Resumable
) -> History:
    """Covers every class of the model that the reward model knows; it has no images of those from an earlier study."""
    classes = [label for label, name in model.classes.items() if classifier.classes.get(label) == name]
    if not classes:
        raise DiffreplayError("The reward model knows none of this model's classes.")
    if unknown := [name for label, name in model.classes.items() if label not in classes]:
        caveat(f"DDPO leaves out {', '.join(unknown)}: the reward model has seen no image of them.")
    seed = derive_seed(settings.seed, "references", settings.number)
    context = RewardContext(classifier, model.place(hardware), settings.sampler, seed)
    reward = load_reward(settings.reward, context, settings.reward_settings)
    anchor = Anchor(frozen_copy(model), settings.kl_weight) if settings.kl_weight else None
    return refine(model.place(hardware, network_calls(settings)), reward, classes, settings, resumable, anchor)
