"""Picking the generated images that the reward model is surest of."""

import numpy as np
import torch

from diffreplay.data.image_set import ImageSet
from diffreplay.models.classifier import RewardClassifier
from diffreplay.models.pixels import to_signed

IMAGES_PER_PASS = 256


@torch.no_grad()
def keep_surest(candidates: ImageSet, classifier: RewardClassifier, per_class: int) -> ImageSet:
    """They stay in the order of generation, so that the first few are a fair sample of those kept."""
    device, chosen = next(classifier.parameters()).device, []
    for label, name in candidates.names.items():
        own = candidates.indices_of(label)
        # The reward model has seen no image of a class from an earlier study.
        if classifier.classes.get(label) == name:
            batches = torch.from_numpy(candidates.pixels[own]).split(IMAGES_PER_PASS)
            logits = torch.cat([classifier(to_signed(batch.to(device))).cpu() for batch in batches])
            own = own[logits.double().log_softmax(1)[:, label].argsort(descending=True, stable=True).numpy()]
        chosen.append(np.sort(own[:per_class]))
    return candidates.take(np.concatenate(chosen))
