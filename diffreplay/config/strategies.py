"""A strategy is a choice of parts."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator

from diffreplay.config.base import Settings
from diffreplay.errors import suggest

BUILT_IN_REWARDS = ("classifier", "mixed")
RESERVED_NAMES = ("real", "shared", "logs", "tensorboard")
OVERRIDABLE = ("model", "train", "replay", "sampler", "ddpo", "rewards")


def own_function(reference: str) -> tuple[Path, str]:
    """The file and the name in 'file.py:function'."""
    file, _, name = reference.rpartition(":")
    if not (file.endswith(".py") and name.isidentifier()):
        raise ValueError("name your own function as 'file.py:function'")
    return Path(file).expanduser(), name


def reward_function(reference: str) -> tuple[Path, str]:
    if reference in BUILT_IN_REWARDS:
        return Path(__file__).parents[1] / "rl" / "rewards" / f"{reference}.py", "reward"
    if ".py" not in reference:
        raise ValueError(f"unknown reward. {suggest(reference, BUILT_IN_REWARDS)} Your own is 'file.py:function'")
    return own_function(reference)


OwnFunction = Annotated[str, AfterValidator(lambda reference: own_function(reference) and reference)]
RewardName = Annotated[str, AfterValidator(lambda reference: reward_function(reference) and reference)]


class Strategy(Settings):
    base: str | None = None
    """A built-in strategy whose parts are taken where none is given here."""
    replay: Literal["none", "stored", "generated", "all"] = "none"
    """What a task learns from besides its own images: none, stored, generated, or all (from scratch)."""
    refinement: Literal["none", "direct", "teacher"] = "none"
    """DDPO after each task: none, direct (the refined model goes on) or teacher (it only makes the replay)."""
    reward: RewardName = "classifier"
    """What DDPO raises: classifier, mixed, or 'file.py:function'."""
    penalty: OwnFunction | None = None
    """A term added to the training loss: 'file.py:function'."""
    settings: dict[str, dict[str, Any]] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Settings for this strategy alone, under model, train, replay, sampler, ddpo or rewards."""

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, parts: Any) -> Any:
        if not isinstance(parts, dict) or parts.get("base") is None:
            return parts
        base = str(parts["base"])
        if base not in BUILT_IN:
            raise ValueError(f"unknown base '{base}'. {suggest(base, BUILT_IN)}")
        return BUILT_IN[base].model_dump() | parts

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.refinement == "teacher" and self.replay != "generated":
            raise ValueError("a teacher only makes the replay set, so it needs replay: generated")
        if self.refinement == "none" and self.reward != "classifier":
            raise ValueError("a reward has no effect without refinement: direct or teacher")
        for key in self.settings:
            if key not in OVERRIDABLE:
                raise ValueError(f"settings.{key} cannot differ between strategies. {suggest(key, OVERRIDABLE)}")
        return self


BUILT_IN = {
    "finetune": Strategy(),
    "experience_replay": Strategy(replay="stored"),
    "generative_replay": Strategy(replay="generated"),
    "cl_rl": Strategy(replay="generated", refinement="direct"),
    "cl_rl_mixed": Strategy(replay="generated", refinement="direct", reward="mixed"),
    "cl_rl_ts": Strategy(replay="generated", refinement="teacher"),
    "cl_rl_ts_mixed": Strategy(replay="generated", refinement="teacher", reward="mixed"),
    "joint": Strategy(replay="all"),
}
