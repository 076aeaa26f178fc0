"""Picking the generated images that the reward model is surest of."""

import numpy as np
import torch

from diffreplay.data.image_set import ImageSet
from diffreplay.errors import warn
from diffreplay.methods.rewards.model import RewardClassifier
from diffreplay.pixels import to_signed

IMAGES_PER_PASS = 256


@torch.no_grad()
def keep_surest(candidates: ImageSet, classifier: RewardClassifier, per_class: int) -> ImageSet:
    """They stay in the order of generation, so that the first few are a fair sample of those kept."""
    device, chosen, unknown = next(classifier.parameters()).device, [], []
    for label, name in candidates.names.items():
        own = candidates.indices_of(label)
        if classifier.classes.get(label) == name:
            batches = torch.from_numpy(candidates.pixels[own]).split(IMAGES_PER_PASS)
            logits = torch.cat([classifier(to_signed(batch.to(device))).cpu() for batch in batches])
            own = own[logits.double().log_softmax(1)[:, label].argsort(descending=True, stable=True).numpy()]
        else:
            unknown.append(name)
        chosen.append(np.sort(own[:per_class]))
    if unknown:
        warn(f"The filter passes {', '.join(unknown)} unchecked: the reward model has seen no image of them.")
    return candidates.take(np.concatenate(chosen))
