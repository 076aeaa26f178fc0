"""Teaching the judge all of a study's classes."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from diffreplay.checkpoints import PRETRAINED, describe_checkpoint
from diffreplay.config.learning import Judge as JudgeSettings
from diffreplay.data.image_set import ImageSet
from diffreplay.evaluation.judge import Judge, PretrainedJudge, SmallJudge
from diffreplay.learners.pixels import to_signed
from diffreplay.progress import Progress
from diffreplay.seeds import derive_seed
from diffreplay.training.history import History
from diffreplay.training.image_pool import ImagePool
from diffreplay.training.resuming import Resumable

LARGEST_SHIFT = 2
HEAD_IMAGES_PER_CLASS, HEAD_DECAY, HEAD_ITERATIONS = 200, 1e-2, 200


def train_judge(
    images: ImageSet, pretrained: Path | None, settings: JudgeSettings, device: torch.device, resumable: Resumable
) -> Judge:
    if pretrained and describe_checkpoint(pretrained, PRETRAINED)["network"] != "small":
        return fit_head(PretrainedJudge(pretrained, max(images.names) + 1).to(device), images)
    return train_small_judge(images, settings, device, resumable)


def fit_head(judge: PretrainedJudge, images: ImageSet) -> Judge:
    """Logistic regression on standardised features, in which every class counts alike."""
    images, head = images.first(dict.fromkeys(images.names, HEAD_IMAGES_PER_CLASS)), judge.head
    device, parts, progress = head.weight.device, [], Progress("image", len(images))
    for pixels in torch.from_numpy(images.pixels).split(64):
        parts.append(judge.features(to_signed(pixels.to(device))))
        progress.report(sum(map(len, parts)))
    features, labels = torch.cat(parts), torch.from_numpy(images.labels).to(device)
    mean, spread = features.mean(0), features.var(0, correction=0).mean().sqrt().clamp(min=1e-6)
    counts = labels.bincount(minlength=head.out_features)
    for weights in head.parameters():
        torch.nn.init.zeros_(weights)
    optimizer = torch.optim.LBFGS(head.parameters(), max_iter=HEAD_ITERATIONS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        error = functional.cross_entropy(head((features - mean) / spread), labels, 1 / counts.clamp(min=1))
        (total := error + HEAD_DECAY / 2 * head.weight.square().sum()).backward()
        return total

    optimizer.step(loss)
    with torch.no_grad():
        head.weight.div_(spread)
        head.bias.sub_(head.weight @ mean)
    return judge


def train_small_judge(
    images: ImageSet,
    settings: JudgeSettings,
    device: torch.device,
    resumable: Resumable,
    layout: torch.memory_format = torch.contiguous_format,
) -> Judge:
    """Channels-last is faster, but rounds otherwise, and so would not give the judge that stored runs have."""
    torch.manual_seed(derive_seed(0, "judge"))
    model = SmallJudge(images.pixels.shape[1], images.pixels.shape[2], max(images.names) + 1).to(device)
    model.to(memory_format=layout)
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
