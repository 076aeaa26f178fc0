"""A strategy is a choice of parts. The values that a part may take, and what each needs, come from the catalogue."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, model_validator

from diffreplay.config.base import PluginSpec, Settings, distinct, merged
from diffreplay.config.catalogue import choices, declarations
from diffreplay.config.declaration import MethodDeclaration, Part, PartDeclaration, RefinerDeclaration
from diffreplay.config.methods import built_in_or_own
from diffreplay.config.sections import declared_groups
from diffreplay.config.stream import BASELINES, LearnerName, MemoryName
from diffreplay.core.errors import suggest

DEFAULT_REFINER = "ddpo"
DEFAULT_REWARD = "classifier"
SET_ASIDE = "set_aside"
# These are the other folders of a run, so no strategy may have their names.
RESERVED_NAMES = ("real", "shared", "logs", "tensorboard", "paper", SET_ASIDE)
# These parts act on a diffusion model at the boundaries of tasks.
_TASK_PARTS = ("replay", "refinement", "penalty", "adapter", "methods")


def _overridable_sections() -> list[str]:
    """List the sections of the config in which a strategy may have settings of its own."""
    sections = ["model", "train", "replay", "sampler"]
    sections += [path.partition(".")[0] for path in declared_groups()]
    sections += ["protocol", "classification", "memory", "learners", "methods"]
    return list(dict.fromkeys(sections))


def _read_refiner(refiner: object) -> str | PluginSpec:
    # Only the whole study can check a name, as it may be one under `methods`.
    if isinstance(refiner, Mapping | PluginSpec) or ":" in str(refiner):
        return PluginSpec.model_validate(refiner)
    return str(refiner)


Refiner = Annotated[str | PluginSpec, BeforeValidator(_read_refiner)]
Reward = Annotated[str | PluginSpec, built_in_or_own("reward", [*choices("reward"), "none"])]
Penalty = Annotated[str | PluginSpec, built_in_or_own("penalty", choices("penalty"))]


class Strategy(Settings):
    base: str | None = None
    """A built-in strategy whose parts are taken where none is given here."""
    replay: Literal["none", "stored", "generated", "all"] = "none"
    """What a task learns from besides its own images: none, stored, generated, or all (from scratch)."""
    replay_loss: Literal["denoise", *choices("replay_loss")] = "denoise"  # type: ignore[valid-type]
    """Replayed images teach their true noise (denoise) or the previous model's answer (distil); project is A-GEM."""
    selection: Literal["all", *choices("selection")] = "all"  # type: ignore[valid-type]
    """filter replays the images that the reward model is surest of. With guided, the classifier steers its own."""
    correction: Literal["none", *choices("correction")] = "none"  # type: ignore[valid-type]
    """moments keeps each class's mean and covariance, which teach coarse structure under heavy noise."""
    refinement: Literal["none", "direct", "teacher"] = "none"
    """After each task: none, direct (the refined model goes on) or teacher (it only makes the replay)."""
    refiner: Refiner = DEFAULT_REFINER
    """ddpo, awm, backprop, 'file.py:Class', or a name under the key methods. Any but ddpo implies direct."""
    reward: Reward = DEFAULT_REWARD
    """What it raises: classifier, mixed, variety, distribution (backprop's default), none, or 'file.py:function'."""
    anchored: bool = False
    """Whether DDPO is held nearer to the unrefined model, by anchor.kl_weight."""
    penalty: Penalty | None = None
    """A term added to the loss: ewc, rank1_ewc, mas, l2, or your own, such as {use: 'file.py:function', rate: 2}."""
    adapter: Literal["none", *choices("adapter")] = "none"  # type: ignore[valid-type]
    """What a task trains in place of the network that it is given: expert, per_task, merged, c_lora or whole_model."""
    methods: Annotated[tuple[str, ...], AfterValidator(distinct)] = ()
    """Your own methods, by their names under the top-level key methods. Their hooks run in this order."""
    memory: MemoryName | None = None
    """Makes it learn from a stream, in place of the parts above: none, reservoir, dcm_se, dcm_js, spread or fifo."""
    learner: LearnerName = "diffusion"
    """diffusion; mergan on tasks; on a stream vae, gan, wgan, wae, classifier, experts, or a baseline such as lts."""
    settings: dict[str, dict[str, Any]] = {}
    """Settings for this strategy alone, such as {replay: {stored_per_class: 5}}. Not for data, judge or scoring."""

    def declaration(self, part: Part) -> PartDeclaration | None:
        """Return the declaration that this part chooses. A part that is off, or is a user's code, has none."""
        if part in ("refiner", "reward") and self.refinement == "none":
            return None
        return choices(part).get(str(getattr(self, part)))

    @property
    def declarations(self) -> list[PartDeclaration]:
        """The declarations of all the built-in parts that it has."""
        chosen = [self.declaration(part) for part in get_args(Part)]
        return [declaration for declaration in chosen if declaration]

    @property
    def refines_by_reward_model(self) -> bool:
        """Whether its reward may need the reward model. Of a user's, only the plan can tell that it does not."""
        if self.refinement == "none" or self.reward == "none":
            return False
        reward = self.declaration("reward")
        return reward is None or reward.uses_reward_model

    @property
    def uses_reward_model(self) -> bool:
        return self.refines_by_reward_model or any(declaration.uses_reward_model for declaration in self.declarations)

    @property
    def uses_encoder(self) -> bool:
        return any(declaration.uses_encoder for declaration in self.declarations)

    @property
    def keeps_experts(self) -> bool:
        adapter = self.declaration("adapter")
        return isinstance(adapter, MethodDeclaration) and adapter.keeps_experts

    @model_validator(mode="before")
    @classmethod
    def _fill_in_implied_parts(cls, parts: Any) -> Any:
        if not isinstance(parts, dict):
            return parts
        implied = _parts_of_base(parts.get("base"))
        if parts.get("refiner", DEFAULT_REFINER) != DEFAULT_REFINER and implied.get("refinement", "none") == "none":
            implied["refinement"] = "direct"
        refiner = choices("refiner").get(str(parts.get("refiner")))
        if isinstance(refiner, RefinerDeclaration) and refiner.default_reward:
            implied["reward"] = refiner.default_reward
        return merged(implied, parts)

    @model_validator(mode="after")
    def _refinement_fits(self) -> Self:
        if self.refinement == "teacher" and self.replay != "generated":
            raise ValueError("a teacher only makes the replay set, so it needs replay: generated")
        if self.refinement == "none" and self._has_any("refiner", "reward", "anchored"):
            raise ValueError(
                "a reward has no effect without refinement: direct or teacher; nor has an anchor or refiner. "
                "Your own refiner goes under refiner, not methods"
            )
        if self.reward == "none" and self.declaration("refiner"):
            raise ValueError(f"the refiner {self.refiner} needs a reward")
        return self

    @model_validator(mode="after")
    def _declared_needs_are_met(self) -> Self:
        for declaration in self.declarations:
            for need in declaration.needs:
                if not need.is_met_by(self):
                    raise ValueError(need.message)
        return self

    @model_validator(mode="after")
    def _stream_has_no_task_parts(self) -> Self:
        if self.memory and self._has_any(*_TASK_PARTS):
            raise ValueError(
                f"a memory is for streams, which lack the task boundaries that {', '.join(_TASK_PARTS)} need"
            )
        return self

    @model_validator(mode="after")
    def _settings_may_differ(self) -> Self:
        for key in self.settings:
            sections = _overridable_sections()
            if key not in sections:
                raise ValueError(f"settings.{key} cannot differ between strategies. {suggest(key, sections)}")
        return self

    @model_validator(mode="after")
    def _learner_fits(self) -> Self:
        if self.learner == "mergan":
            has_others = self._has_any("refinement", "penalty", "adapter", "methods", "selection", "correction")
            if self.memory or self.replay == "stored" or has_others:
                raise ValueError("learner: mergan learns tasks, with replay: generated, none or all, and no other part")
        elif self.learner in BASELINES and self.memory != "fifo":
            raise ValueError(f"learner: {self.learner} needs memory: fifo")
        elif self.memory is None and self.learner != "diffusion":
            raise ValueError(f"learner: {self.learner} learns from a stream, so it needs a memory; that may be 'none'")
        return self

    def _has_any(self, *parts: str) -> bool:
        """Tell whether any of these parts differs from its default."""
        return any(getattr(self, part) != Strategy.model_fields[part].default for part in parts)


def _parts_of_base(base: object) -> dict[str, Any]:
    if base is None:
        return {}
    name = str(base)
    if name not in BUILT_IN:
        raise ValueError(f"unknown base '{name}': a base is a built-in strategy. {suggest(name, BUILT_IN)}")
    return BUILT_IN[name].model_dump()


def _declared_strategies() -> dict[str, Strategy]:
    strategies = {}
    for declaration in declarations():
        for name, other_parts in declaration.strategies.items():
            strategies[name] = Strategy.model_validate({declaration.part: declaration.choice, **other_parts})
    return strategies


def _stream_strategies() -> dict[str, Strategy]:
    strategies = {}
    for memory in ("dcm_se", "dcm_js", "reservoir", "spread", "none"):
        name = "no_memory" if memory == "none" else memory
        strategies[name] = Strategy(memory=memory)
        strategies[f"{name}_vae"] = Strategy(memory=memory, learner="vae")
        strategies[f"{name}_gan"] = Strategy(memory=memory, learner="gan")
    strategies["reservoir_classifier"] = Strategy(memory="reservoir", learner="classifier")
    strategies["mmd_experts"] = Strategy(memory="none", learner="experts")
    for baseline in BASELINES:
        strategies[baseline] = Strategy(memory="fifo", learner=baseline)
    strategies["no_memory_wgan"] = Strategy(memory="none", learner="wgan")
    strategies["no_memory_wae"] = Strategy(memory="none", learner="wae")
    return strategies


_TUNED_DISTILLATION: dict[str, dict[str, Any]] = {
    "replay": {"batch_share": 0.4},
    "distillation": {"weight": 2.0, "lowest_timestep": 100},
}

# A strategy that consists of one method is declared in that method's file.
BUILT_IN: dict[str, Strategy] = {
    "finetune": Strategy(),
    "experience_replay": Strategy(replay="stored"),
    "generative_replay": Strategy(replay="generated"),
    "cl_rl": Strategy(replay="generated", refinement="direct"),
    "cl_rl_mixed": Strategy(replay="generated", refinement="direct", reward="mixed"),
    "cl_rl_ts": Strategy(replay="generated", refinement="teacher"),
    "cl_rl_ts_mixed": Strategy(replay="generated", refinement="teacher", reward="mixed"),
    "joint": Strategy(replay="all"),
    **_declared_strategies(),
    "distillation_ewc": Strategy(replay="generated", replay_loss="distil", penalty="ewc"),
    "distillation_rank1_ewc": Strategy(replay="generated", replay_loss="distil", penalty="rank1_ewc"),
    "cl_rl_ts_kl": Strategy(replay="generated", refinement="teacher", anchored=True),
    "faithful_replay": Strategy(
        replay="generated", replay_loss="distil", correction="moments", settings=_TUNED_DISTILLATION
    ),
    "matched_replay": Strategy(
        replay="generated", replay_loss="distil", refiner="backprop", settings=_TUNED_DISTILLATION
    ),
    **_stream_strategies(),
    "mergan": Strategy(learner="mergan", replay="generated"),
    "mergan_aligned": Strategy(learner="mergan", replay="generated", replay_loss="distil"),
}
