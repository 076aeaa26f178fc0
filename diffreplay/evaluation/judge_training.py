"""Teaching the judge all of a study's classes."""

import torch
from torch import Tensor
from torch.nn import functional

from diffreplay.config.learning import Judge as JudgeSettings
from diffreplay.data.image_set import ImageSet
from diffreplay.evaluation.judge import Judge
from diffreplay.seeds import derive_seed
from diffreplay.training.history import History
from diffreplay.training.image_pool import ImagePool
from diffreplay.training.resuming import Resumable

LARGEST_SHIFT = 2


def train_judge(images: ImageSet, settings: JudgeSettings, device: torch.device, resumable: Resumable) -> Judge:
    torch.manual_seed(derive_seed(0, "judge"))
    model = Judge(images.pixels.shape[1], images.pixels.shape[2], max(images.names) + 1).to(device)
    pool = ImagePool(images, device)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    history = History("step", settings.steps, ["loss"], device, "Lower judge.learning_rate.")
    for step in resumable.steps(history, model, optimizer):
        torch.manual_seed(derive_seed(0, "judge", step))
        batch, labels = pool.draw(settings.batch_size)
        loss = functional.cross_entropy(model(_shifted(batch)), labels)
        optimizer.param_groups[0]["lr"] = settings.learning_rate * (1 - step / settings.steps)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        history.record(step, loss=loss)
    return model.eval()


def _shifted(images: Tensor) -> Tensor:
    side = images.shape[-1]
    top, left = torch.randint(2 * LARGEST_SHIFT + 1, (2,)).tolist()
    return functional.pad(images, [LARGEST_SHIFT] * 4, mode="replicate")[..., top : top + side, left : left + side]
