"""The whole config."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from diffreplay.config.base import FolderName, PluginSpec, Seed, Settings, distinct, merged, validate
from diffreplay.config.classification import Classification
from diffreplay.config.compute import Compute
from diffreplay.config.consistency import check_consistency
from diffreplay.config.data import Data
from diffreplay.config.execution import Execution
from diffreplay.config.judge import Judge
from diffreplay.config.messages import explained
from diffreplay.config.methods import Encoder
from diffreplay.config.metrics import Evaluation
from diffreplay.config.network import Model
from diffreplay.config.reward_model import Classifier
from diffreplay.config.sampler import Sampler
from diffreplay.config.sections import Ewc, Joint, Protocol, Replay, Rewards, with_declared_keys
from diffreplay.config.strategies import BUILT_IN, Strategy
from diffreplay.config.stream import Learners, Memory, Stream
from diffreplay.config.sweeps import Point, Sweep
from diffreplay.config.train import Train

Seeds = Annotated[tuple[Seed, ...], Field(min_length=1), AfterValidator(distinct)]


@with_declared_keys(before="encoder")
class Study(Settings):
    """Every setting of a run. The built-in methods add sections of their own, such as ddpo."""

    run: FolderName = "default"
    """Results go to results/<run>. Runs share downloads and nothing else."""
    seeds: Seeds = (0,)
    """Each strategy runs once with each seed."""
    seeds_by_strategy: dict[str, Seeds] = {}
    """Other seeds for some strategies, such as {joint: [0, 1, 2]}."""
    strategies: Annotated[tuple[str, ...], Field(min_length=1), AfterValidator(distinct)] = (
        "finetune",
        "cl_rl_ts",
        "experts",
    )
    """Built-in strategies (docs/methods.md) and names from custom_strategies."""
    baseline: str | None = None
    """The strategy that the report and paper/baseline.tex compare all others with. By default the first."""
    custom_strategies: dict[FolderName, Strategy] = {}
    """Your own, such as {stored_rl: {replay: stored, refinement: direct}}. List them in strategies to run them."""
    methods: dict[FolderName, PluginSpec] = {}
    """Your own methods, such as {si: {use: 'si.py:Si', strength: 0.1}}. A custom strategy lists those that it uses."""
    rules: tuple[str, ...] = ()
    """Files of your own Snakemake rules, such as [mine.smk]. See docs/extending.md."""
    sweeps: tuple[Sweep, ...] = ()
    """Further runs at other settings, such as [{values: {train.steps: [100, 800]}}]. See docs/studies.md."""
    start_from: str | None = Field(default=None, min_length=1)
    """A checkpoint of an earlier study, or its folder. Task 1 starts from it, with what its methods kept."""
    data: Data = Data()
    """The images and the tasks."""
    model: Model = Model()
    """The class-conditional network."""
    sampler: Sampler = Sampler()
    """How images are drawn, for replay, refinement and scoring alike."""
    train: Train = Train()
    """Learning a task."""
    replay: Replay = Replay()
    """Rehearsing earlier tasks."""
    ewc: Ewc = Ewc()
    """Holding the weights near those of the task before: elastic weight consolidation (EWC) and its relatives."""
    joint: Joint = Joint()
    """The upper bound: all real images so far."""
    encoder: Encoder = Encoder()
    """The fixed network in whose features the reward distribution keeps and matches each class's statistics."""
    rewards: Rewards = Rewards()
    """Settings of the built-in rewards."""
    classifier: Classifier = Classifier()
    """The reward model: the thesis's MLP."""
    protocol: Protocol = Protocol()
    """What the reward model may see. By default nothing of a task that is still to come."""
    classification: Classification = Classification()
    """A classifier that learns task after task, from the new images and whatever the strategy replays."""
    stream: Stream = Stream()
    """For strategies with a memory: the tasks as one stream, with no labels and no boundaries."""
    memory: Memory = Memory()
    """What is kept of a stream."""
    learners: Learners = Learners()
    """Learning from a stream, and the learners other than diffusion."""
    judge: Judge = Judge()
    """The network that scores images. No strategy sees it."""
    evaluation: Evaluation = Evaluation()
    """Scoring."""
    compute: Compute = Compute()
    """These change the rounding, so changing one runs training again."""
    execution: Execution = Execution()
    """These change no result, and rerun nothing."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        check_consistency(self)
        return self

    @property
    def replay_sampler(self) -> Sampler:
        """The sampler that draws replay sets."""
        if self.replay.guidance is None:
            return self.sampler
        return self.sampler.model_copy(update={"guidance": self.replay.guidance})

    @property
    def is_stream(self) -> bool:
        return self.strategy(self.strategies[0]).memory is not None

    @property
    def classifies(self) -> bool:
        """Whether an incremental classifier learns beside every strategy."""
        return self.classification.enabled or any(self.strategy(name).selection == "guided" for name in self.strategies)

    @property
    def points(self) -> list[Point]:
        """The points of all sweeps. One that several sweeps have is listed once."""
        by_name = {}
        for sweep in self.sweeps:
            for point in sweep.points(self.strategies):
                by_name[point.name] = point
        return list(by_name.values())

    @property
    def all_seeds(self) -> list[int]:
        seeds: list[int] = []
        for name in self.strategies:
            seeds += self.seeds_of(name)
        return list(dict.fromkeys(seeds))

    @property
    def references(self) -> set[str]:
        """The user's own networks, objectives and methods that it names, for all strategies or for one."""
        references: set[str] = set()
        for study in (self, *map(self.as_seen_by, self.strategies)):
            references.update(study.model.references)
            references.update(method.use for method in study.methods.values())
        return references

    def seeds_of(self, name: str) -> tuple[int, ...]:
        """Return the seeds of the named strategy. By default there is one for each order of the classes."""
        if name in self.seeds_by_strategy:
            return self.seeds_by_strategy[name]
        if self.seeds == (0,) and self.data.named_orders:
            return tuple(range(len(self.data.named_orders)))
        return self.seeds

    def strategy(self, name: str) -> Strategy:
        return self.custom_strategies[name] if name in self.custom_strategies else BUILT_IN[name]

    def as_seen_by(self, name: str) -> "Study":
        """Return this study with the named strategy's own settings applied."""
        overrides = self.strategy(name).settings
        return Study.model_validate(merged(self.model_dump(), overrides)) if overrides else self

    def at(self, point: Point) -> "Study":
        """Return this study with a sweep's changes, and no sweeps of its own."""
        return Study.model_validate(point.laid_over(self.model_dump(exclude={"sweeps"})))


def load_study(config: Mapping[str, Any]) -> Study:
    """Check a config, also with each strategy's own settings and at each point of its sweeps."""
    study = validate(Study, config)
    as_seen_by = cache(study.as_seen_by)
    for name in study.custom_strategies:
        try:
            as_seen_by(name)
        except ValidationError as error:
            raise explained(Study, error, prefix=f"custom_strategies.{name}.settings.") from None
    for point in study.points:
        try:
            study.at(point)
            as_seen_by(point.strategy).at(point)
        except ValidationError as error:
            raise explained(Study, error, prefix=f"sweeps, at {point.name}: ") from None
    return study
