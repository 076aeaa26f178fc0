"""The jobs of one strategy with one seed. What a strategy may see is decided here, by what its jobs are given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from diffreplay.config import stages
from diffreplay.config.strategies import BUILT_IN_PENALTIES, BUILT_IN_REWARDS, own_function, reward_function
from diffreplay.config.study import Study
from diffreplay.plan.groundwork import Groundwork
from diffreplay.plan.job import Job


@dataclass
class Carried:
    """What one task hands to the next, under the names of train_task's inputs. Each is one file or none."""

    start: list[str]
    replay: list[str] = field(default_factory=list)
    fisher: list[str] = field(default_factory=list)
    moments: list[str] = field(default_factory=list)


class StrategyJobs:
    def __init__(self, groundwork: Groundwork, name: str, seed: int, study: Study) -> None:
        """`study` has the strategy's own settings; the groundwork's has not."""
        self.groundwork, self.name, self.seed, self.study = groundwork, name, seed, study
        self.parts = study.strategy(name)
        self.start = [str(Path(self.study.start_from).expanduser())] if self.study.start_from else []
        self.leak_free = self.study.protocol.leak_free and self.parts.uses_reward_model

    def __iter__(self) -> Iterator[Job]:
        return self._from_scratch() if self.parts.replay == "all" else self._task_after_task()

    def _from_scratch(self) -> Iterator[Job]:
        last = len(self.groundwork.tasks)
        for task in range(1 if self.study.joint.every_task else last, last + 1):
            jobs = list(self._learn(task, self.groundwork.files("train", until=task), Carried(self.start)))
            yield from jobs
            yield self._evaluate(task, jobs[-1], replay=[])

    def _task_after_task(self) -> Iterator[Job]:
        files, carried = self.groundwork.files("train"), Carried(self.start)
        if self.start and self.parts.replay == "generated":
            yield (inherited := self._place(partial(self._generate, 0, self.start[0], []), 0, "replay", "replay"))
            carried.replay = [inherited.output]
        for task, own in enumerate(files, 1):
            *before, goes_on = self._learn(task, [own], carried)
            after = list(self._hand_on(task, goes_on, own, carried)) if task < len(files) else []
            carried = Carried([goes_on.output], **{name: [job.output] for name, job in after if name})
            yield from [*before, goes_on, *(job for _, job in after), self._evaluate(task, goes_on, carried.replay)]

    def _learn(self, task: int, images: list[str], carried: Carried) -> Iterator[Job]:
        """Ends with the job whose model goes on."""
        if self.leak_free:
            stem, inputs = self._stem(self.name, task, "classifier"), {"train": images, "replay": carried.replay}
            yield replace(self.groundwork.classifier, stem=stem, inputs=inputs)
        direct = self.parts.refinement == "direct"
        shared_name = f"model_with_replay_{self.parts.replay_loss}" if carried.replay else "model"
        train = partial(self._train, task, images, carried)
        name = "trained" if direct else "model"
        yield (trained := self._place(train, task, name, None if self.parts.own_penalty else shared_name))
        if direct:
            yield self._refined(task, trained, "model")

    def _hand_on(self, task: int, model: Job, own: str, carried: Carried) -> Iterator[tuple[str | None, Job]]:
        """The jobs between two tasks, each with the field of `Carried` that it fills."""
        if self.parts.penalty in BUILT_IN_PENALTIES:
            yield "fisher", self._place(partial(self._fisher, model.output, own, carried.fisher), task, "fisher", None)
        if self.parts.correction == "moments":
            stem, inputs = self._stem(self.name, task, "moments"), {"images": [own], "kept": carried.moments}
            yield "moments", Job("store_moments", stem, stages.NoSettings(), inputs)
        if self.parts.replay == "stored":
            yield "replay", self._place(partial(self._store, own, carried.replay), task, "replay", "stored")
        if self.parts.replay == "generated":
            if self.parts.refinement == "teacher":
                yield None, (model := self._refined(task, model, "teacher"))
            picker = self._classifier(task) if self.parts.selection == "filter" else []
            shared_name = f"{Path(model.stem).name}_{'filtered' if picker else 'replay'}"
            yield (
                "replay",
                self._place(partial(self._generate, task, model.output, picker), task, "replay", shared_name),
            )

    def _refined(self, task: int, trained: Job, name: str) -> Job:
        reward = self.parts.reward
        shared_name = f"{Path(trained.stem).name}_{'anchored' if self.parts.anchored else 'refined'}_{reward}"
        refine = partial(self._refine, task, trained.output)
        return self._place(refine, task, name, shared_name if reward in BUILT_IN_REWARDS else None)

    def _classifier(self, task: int) -> list[str]:
        own = f"{self._stem(self.name, task, 'classifier')}.safetensors"
        return [own if self.leak_free else self.groundwork.classifier.output]

    def _place(self, make: Callable[[Study], Job], task: int, name: str, shared_name: str | None) -> Job:
        """Work on task 1 goes to the shared folder, unless something of this strategy's own has a part in it.

        Which other strategies run has no say, or adding one would move files and rerun the rest.
        """
        job = make(self.study)
        own_folder = f"{self.groundwork.folder}/{self.name}/"
        own_inputs = any(path.startswith(own_folder) for paths in job.inputs.values() for path in paths)
        if task <= 1 and shared_name and not own_inputs and job.settings == make(self.groundwork.study).settings:
            return replace(job, stem=self._stem("shared", task, shared_name))
        return replace(job, stem=self._stem(self.name, task, name))

    def _stem(self, owner: str, task: int, name: str) -> str:
        return f"{self.groundwork.folder}/{owner}/seed{self.seed}/task{task}/{name}"

    def _train(self, task: int, images: list[str], carried: Carried, study: Study) -> Job:
        # Training from scratch gets the steps that the others have had in all.
        train = study.train.model_copy(update={"steps": study.train.steps * len(images)})
        ewc_weight = study.ewc.diagonal_weight if self.parts.penalty == "ewc" else study.ewc.rank1_weight
        settings = stages.TrainTask(
            seed=self.seed,
            task=task,
            model=study.model,
            train=train,
            replay_share=study.replay.batch_share if carried.replay else None,
            distillation=study.distillation if carried.replay and self.parts.replay_loss == "distil" else None,
            ewc_weight=ewc_weight if carried.fisher else 0,
            penalty=self.parts.own_penalty,
            compute=study.compute,
        )
        code = (own_function(settings.penalty)[0],) if settings.penalty else ()
        inputs = {"images": images, **vars(carried)}
        return Job("train_task", "", settings, inputs, code, passes=3 * train.steps * train.batch_size)

    def _refine(self, task: int, model: str, study: Study) -> Job:
        ddpo, reward = study.ddpo, self.parts.reward
        settings = stages.DdpoRefine(
            seed=self.seed,
            task=task,
            ddpo=ddpo,
            sampler=study.sampler,
            kl_weight=study.anchor.kl_weight if self.parts.anchored else 0,
            reward=reward,
            reward_settings=study.rewards.model_dump().get(reward, {}),
            compute=study.compute,
        )
        inputs = {"start": [model], "classifier": self._classifier(task)}
        states = ddpo.epochs * ddpo.batches_per_epoch * ddpo.batch_size * study.sampler.steps
        code = (reward_function(reward)[0],)
        return Job("ddpo_refine", "", settings, inputs, code, passes=states * (1 + 3 * ddpo.inner_epochs))

    def _generate(self, task: int, model: str, picker: list[str], study: Study) -> Job:
        settings = stages.GenerateReplay(
            seed=self.seed,
            task=task,
            per_class=study.replay.generated_per_class,
            candidates=study.replay.filter_candidates if picker else 1,
            sampler=study.sampler,
            compute=study.compute,
        )
        passes = self._sampling(task, settings.per_class * settings.candidates)
        return Job("generate_replay", "", settings, {"model": [model], "classifier": picker}, passes=passes)

    def _store(self, images: str, kept: list[str], study: Study) -> Job:
        replay = study.replay
        settings = stages.StoreReplay(
            seed=self.seed,
            per_class=replay.stored_per_class,
            total=replay.stored_total,
            selection=replay.stored_selection,
        )
        return Job("store_replay", "", settings, {"images": [images], "kept": kept})

    def _fisher(self, model: str, images: str, kept: list[str], study: Study) -> Job:
        settings = stages.EstimateFisher(
            seed=self.seed,
            rank1=self.parts.penalty == "rank1_ewc",
            samples=study.ewc.samples,
            compute=study.compute.model_copy(update={"precision": "fp32"}),
        )
        return Job("estimate_fisher", "", settings, {"model": [model], "images": [images], "kept": kept})

    def _evaluate(self, task: int, model: Job, replay: list[str]) -> Job:
        groundwork, study = self.groundwork, self.study
        settings = stages.Evaluate(
            strategy=self.name,
            seed=self.seed,
            task=task,
            sampler=study.sampler,
            draw=study.evaluation.draw,
            compute=study.compute,
        )
        inputs = {
            "model": [model.output],
            "replay": replay,
            "train": groundwork.files("train", until=task),
            "reference": [groundwork.real.output],
            **groundwork.scorers,
            "classifier": self._classifier(task),
        }
        passes = self._sampling(task, study.evaluation.samples_per_class)
        return Job("evaluate", self._stem(self.name, task, "samples"), settings, inputs, passes=passes)

    def _sampling(self, task: int, per_class: int) -> int:
        return sum(len(each.classes) for each in self.groundwork.tasks[:task]) * per_class * self.study.sampler.steps
