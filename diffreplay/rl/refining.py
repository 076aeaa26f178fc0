"""Putting a model, a reward and DDPO together."""

from diffreplay.config.stages import DdpoRefine
from diffreplay.errors import DiffreplayError
from diffreplay.models.classifier import RewardClassifier
from diffreplay.models.denoiser import Denoiser, frozen_copy
from diffreplay.rl.ddpo import Anchor, network_calls, refine
from diffreplay.rl.reward import RewardContext, load_reward
from diffreplay.runtime.hardware import Hardware
from diffreplay.runtime.history import History
from diffreplay.runtime.loop import Loop
from diffreplay.seeds import derive_seed


def refine_with_reward(
    model: Denoiser, classifier: RewardClassifier, settings: DdpoRefine, hardware: Hardware, loop: Loop
) -> History:
    """Covers every class of the model that the reward model knows; it has no images of those from an earlier study."""
    classes = [label for label, name in model.classes.items() if classifier.classes.get(label) == name]
    if not classes:
        raise DiffreplayError("The reward model knows none of this model's classes.")
    seed = derive_seed(settings.seed, "references", settings.task)
    context = RewardContext(classifier, model.place(hardware), settings.sampler, seed)
    reward = load_reward(settings.reward, context, settings.reward_settings)
    anchor = Anchor(frozen_copy(model), settings.kl_weight) if settings.kl_weight else None
    return refine(model.place(hardware, network_calls(settings)), reward, classes, settings, loop, anchor)
