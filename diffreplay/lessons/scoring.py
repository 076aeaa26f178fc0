"""Scoring every class of a lesson without its old pictures, against a yardstick that was kept of them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn import functional

from diffreplay.data.image_set import ImageSet, Pixels, rows_of
from diffreplay.evaluation.fixed_features import FixedFeatures
from diffreplay.lessons import verdicts
from diffreplay.lessons.frozen import are_alike, draw_probes
from diffreplay.models.codec import Codec
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.sampling import generate
from diffreplay.storage.lesson_scores import merged_metrics, scores_table
from diffreplay.storage.model_folder import MOST_COPIES, MOST_PICTURES_TO_SCORE, SAMPLES_SHOWN
from diffreplay.storage.yardstick import ClassRecord, Marginals
from diffreplay.training.copies import CopySearch

NOISE_IMAGES = 32
# At their full size, the shown samples of a large model would outweigh its LoRA.
LONGEST_SIDE_SHOWN = 192


def samples_to_score(model: Denoiser, labels: Iterable[int]) -> ImageSet:
    """Draw from the same noise in every lesson, so that what differs between two is the model."""
    return generate(model, dict.fromkeys(labels, model.samples_scored), model.sampler, seed=0)


def _small_enough_to_show(pictures: Tensor) -> Tensor:
    scale = LONGEST_SIDE_SHOWN / max(pictures.shape[2:])
    if scale >= 1:
        return pictures
    size = [round(scale * side) for side in pictures.shape[2:]]
    return functional.interpolate(pictures, size, mode="bilinear", antialias=True)


class LessonScorer:
    """Scores images of a model's own space, which `codec` turns into pictures, and brings `records` up to date."""

    def __init__(self, features: FixedFeatures, codec: Codec, records: dict[int, ClassRecord]) -> None:
        self._features = features
        self._codec = codec
        self.records = records

    def inherit(self, samples: ImageSet) -> None:
        """Take on the classes of a checkpoint without a yardstick. All that is known of them is how it draws them."""
        for label, name in samples.names.items():
            own = samples.pixels[samples.labels == label]
            record = ClassRecord(name, lesson=0, pictures=0, real=None, then=self._marginals(own))
            self.records[label] = replace(record, shown_then=self._shown(record, own))

    def score_model(self, lesson: int, model: Denoiser, pictures: ImageSet | None) -> pa.Table:
        """Score every class of a model. Samples are drawn only of those that may have changed."""
        probes = draw_probes(model)
        unchanged = {label for label, record in self.records.items() if are_alike(record.probes, probes.get(label))}
        taught = pictures.names if pictures else {}
        changed = [label for label in model.classes if label in taught or label not in unchanged]
        scores = self.score(lesson, samples_to_score(model, changed), pictures)
        for label in changed:
            self.records[label].probes = probes.get(label)
        return scores

    def score(self, lesson: int, samples: ImageSet, pictures: ImageSet | None) -> pa.Table:
        """Score every class. `pictures` are the real ones that this lesson has brought.

        A class without samples is taken to be as it was when it was last scored.
        """
        noise = self._marginals(self._codec.noise(NOISE_IMAGES, samples.shape))
        known = {label: record.name for label, record in self.records.items()}
        kinds = defaultdict[str, list[dict[str, float]]](list)
        for label, name in {**known, **samples.names}.items():
            own = samples.pixels[samples.labels == label]
            if pictures and label in pictures.names:
                real = rows_of(pictures.pixels, pictures.indices_of(label))
                kinds[name].append(self._score_taught(lesson, label, name, own, real, noise))
            else:
                kinds[name].append(self._score_earlier(self.records[label], own, noise))
        return scores_table(lesson, {name: merged_metrics(own) for name, own in kinds.items()})

    def _score_earlier(self, record: ClassRecord, samples: Pixels, noise: Marginals) -> dict[str, float]:
        if len(samples):
            record.now = self._marginals(samples)
            record.shown_now = self._shown(record, samples)
        assert record.now
        return verdicts.class_metrics(record, record.now, noise, self._rule, is_taught=False)

    def _score_taught(
        self, lesson: int, label: int, name: str, samples: Pixels, real: Pixels, noise: Marginals
    ) -> dict[str, float]:
        now = self._marginals(samples)
        record = self.records.setdefault(label, ClassRecord(name, lesson, pictures=0, real=None, then=now))
        self._add_pictures(record, real)
        record.lesson = lesson
        record.now = now
        copies = self._search_for_copies(record, samples, real)
        record.shown_now = self._shown(record, samples)

        metrics = verdicts.class_metrics(record, now, noise, self._rule, is_taught=True)
        # New pictures must not hide the harm that their lesson did, so a slipped class keeps its earlier `then`.
        if not metrics["slipped"]:
            record.then = now
            record.shown_then = record.shown_now
            metrics = verdicts.class_metrics(record, now, noise, self._rule, is_taught=True)
        return metrics | {"near_copies_now": copies}

    def _add_pictures(self, record: ClassRecord, real: Pixels) -> None:
        new = self._marginals(real[:MOST_PICTURES_TO_SCORE])
        record.pictures += len(real)
        record.real = record.real.joined(new, len(real) / record.pictures) if record.real else new

    def _search_for_copies(self, record: ClassRecord, samples: Pixels, real: Pixels) -> float:
        """Return the share of near copies, and see to it that none of them is ever shown."""
        search = CopySearch(real, self._codec)
        are_copies = search.are_copies(samples)
        share = search.share_beyond_chance(are_copies)
        if share >= MOST_COPIES:
            record.copies = max(record.copies, share)
        if record.copies:
            # A later model may draw a copy from any seed, and the pictures are then no longer there to show it.
            record.shown_then = None
        elif are_copies[list(record.shown)].any():
            record.shown = tuple((~are_copies).nonzero().flatten()[:SAMPLES_SHOWN].tolist())
            record.shown_then = None
        return share

    def _shown(self, record: ClassRecord, samples: Pixels) -> Tensor | None:
        """Decode the few samples that the page shows. No others are decoded in full."""
        if record.copies:
            return None
        chosen = samples[list(record.shown)]
        decoded = self._codec.decoded(ImageSet(chosen, np.zeros(len(chosen), np.int64), {}))
        return _small_enough_to_show(torch.from_numpy(decoded.pixels))

    def _marginals(self, images: Pixels) -> Marginals:
        return Marginals.of(self._features(images, self._codec))

    @property
    def _rule(self) -> verdicts.Rule:
        if not self._features.is_pretrained:
            return verdicts.ON_RANDOM_FEATURES
        return verdicts.ON_PRETRAINED_FEATURES if self._codec.sketches_are_exact else verdicts.ON_SKETCHES
