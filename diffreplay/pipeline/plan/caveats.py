"""Parts of a strategy that the config alone shows cannot act as they are meant to."""

from collections.abc import Iterator

from diffreplay.config.strategies import BUILT_IN
from diffreplay.config.study import Study
from diffreplay.pipeline.plan.tasks import StrategyJobs

GENTLEST_FROM_SCRATCH = 0.005
_LOST = {"replay": "stored images", "fisher": "Fisher terms", "moments": "moments"}


def caveats_of(jobs: StrategyJobs) -> Iterator[str]:
    parts, study = jobs.parts, jobs.study
    if parts.adapter in ("per_task", "whole_model") and parts.replay in ("stored", "generated"):
        yield "Replayed images go through their own tasks' frozen parts, so they teach nothing. Try adapter: merged."
    if study.model.pretrained and parts.learner == "mergan":
        yield "A GAN cannot start from model.pretrained, so it learns from scratch."
    elif study.model.pretrained and not parts.has_lora and study.train.learning_rate > GENTLEST_FROM_SCRATCH:
        yield (
            f"train.learning_rate is {study.train.learning_rate}, a rate for training from scratch, which will undo "
            "the pretrained weights. Start from the preset pretrained.yaml."
        )
    if jobs.start:
        lost = [_LOST[name] for name, paths in jobs.inherited.items() if name in _LOST and not paths]
        kept = jobs.start.methods_state(jobs.name)[1]
        lost += [f"state of the method '{name}'" for name in parts.methods if name not in kept]
        for each in lost:
            yield f"start_from has no {each} beside it, so its classes go without that protection."
    if parts.replay == "all" and parts.methods and not jobs.start:
        yield "With replay: all, every task starts from scratch, so no method's state is carried to the next."


def overruled(study: Study, name: str) -> Iterator[str]:
    """The settings that the user has changed, and that a built-in strategy has its own values for."""
    base = study.strategy(name).base or name
    for section, values in (BUILT_IN[base].settings if base in BUILT_IN else {}).items():
        asked, seen = (getattr(each, section) for each in (study, study.as_seen_by(name)))
        for key, own in values.items():
            if getattr(seen, key) == own and getattr(asked, key) not in (own, getattr(type(asked)(), key)):
                yield (
                    f"{section}.{key} stays {own}, which is part of {base}. To change it, set it in the settings of a "
                    f"custom strategy with base: {base}."
                )
