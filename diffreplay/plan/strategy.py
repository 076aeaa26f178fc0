"""The jobs of one strategy with one seed. What a strategy may see is decided here, by what its jobs are given."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from diffreplay.config import stages
from diffreplay.config.strategies import BUILT_IN_REWARDS, own_function, reward_function
from diffreplay.config.study import Study
from diffreplay.plan.groundwork import Groundwork
from diffreplay.plan.job import Job


class StrategyJobs:
    def __init__(self, groundwork: Groundwork, name: str, seed: int) -> None:
        self.groundwork, self.name, self.seed = groundwork, name, seed
        self.parts, self.study = groundwork.study.strategy(name), groundwork.study.as_seen_by(name)
        self.start = [str(Path(self.study.start_from).expanduser())] if self.study.start_from else []

    def __iter__(self) -> Iterator[Job]:
        return self._from_scratch() if self.parts.replay == "all" else self._task_after_task()

    def _from_scratch(self) -> Iterator[Job]:
        last = len(self.groundwork.tasks)
        for task in range(1 if self.study.joint.every_task else last, last + 1):
            images = self.groundwork.files("train", until=task)
            jobs = list(self._learn(task, images, self.start, replay=[]))
            yield from jobs
            yield self._evaluate(task, jobs[-1], replay=[])

    def _task_after_task(self) -> Iterator[Job]:
        files = self.groundwork.files("train")
        model, replay = self.start, []
        if self.start and self.parts.replay == "generated":
            yield (inherited := self._place(partial(self._generate, 0, self.start[0]), 0, "replay", "replay"))
            replay = [inherited.output]
        for task, own in enumerate(files, 1):
            jobs = list(self._learn(task, [own], model, replay))
            goes_on = jobs[-1]
            model = [goes_on.output]
            if task < len(files) and self.parts.replay != "none":
                jobs += self._prepare_replay(task, goes_on, own, replay)
                replay = [jobs[-1].output]
            else:
                replay = []
            yield from jobs
            yield self._evaluate(task, goes_on, replay)

    def _learn(self, task: int, images: list[str], model: list[str], replay: list[str]) -> Iterator[Job]:
        """Ends with the job whose model goes on."""
        direct = self.parts.refinement == "direct"
        shared_name = None if self.parts.penalty else "model_with_replay" if replay else "model"
        train = partial(self._train, task, images, model, replay)
        yield (trained := self._place(train, task, "trained" if direct else "model", shared_name))
        if direct:
            yield self._refined(task, trained, "model")

    def _prepare_replay(self, task: int, model: Job, own: str, replay: list[str]) -> Iterator[Job]:
        """Ends with the job that makes the next task's replay set."""
        if self.parts.replay == "stored":
            yield self._place(partial(self._store, own, replay), task, "replay", "stored")
            return
        if self.parts.refinement == "teacher":
            yield (model := self._refined(task, model, "teacher"))
        yield self._place(
            partial(self._generate, task, model.output), task, "replay", f"{Path(model.stem).name}_replay"
        )

    def _refined(self, task: int, trained: Job, name: str) -> Job:
        reward = self.parts.reward
        shared_name = f"{Path(trained.stem).name}_refined_{reward}" if reward in BUILT_IN_REWARDS else None
        return self._place(partial(self._refine, task, trained.output), task, name, shared_name)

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

    def _train(self, task: int, images: list[str], model: list[str], replay: list[str], study: Study) -> Job:
        # Training from scratch gets the steps that the others have had in all.
        train = study.train.model_copy(update={"steps": study.train.steps * len(images)})
        settings = stages.TrainTask(
            seed=self.seed,
            task=task,
            model=study.model,
            train=train,
            replay_share=study.replay.batch_share if replay else None,
            penalty=self.parts.penalty,
            compute=study.compute,
        )
        code = (own_function(self.parts.penalty)[0],) if self.parts.penalty else ()
        inputs = {"images": images, "start": model, "replay": replay}
        return Job("train_task", "", settings, inputs, code, passes=3 * train.steps * train.batch_size)

    def _refine(self, task: int, model: str, study: Study) -> Job:
        ddpo, reward = study.ddpo, self.parts.reward
        settings = stages.DdpoRefine(
            seed=self.seed,
            task=task,
            ddpo=ddpo,
            sampler=study.sampler,
            reward=reward,
            reward_settings=study.rewards.model_dump().get(reward, {}),
            compute=study.compute,
        )
        inputs = {"start": [model], "classifier": [self.groundwork.classifier.output]}
        states = ddpo.epochs * ddpo.batches_per_epoch * ddpo.batch_size * study.sampler.steps
        code = (reward_function(reward)[0],)
        return Job("ddpo_refine", "", settings, inputs, code, passes=states * (1 + 3 * ddpo.inner_epochs))

    def _generate(self, task: int, model: str, study: Study) -> Job:
        per_class = study.replay.generated_per_class
        settings = stages.GenerateReplay(
            seed=self.seed, task=task, per_class=per_class, sampler=study.sampler, compute=study.compute
        )
        return Job("generate_replay", "", settings, {"model": [model]}, passes=self._sampling(task, per_class))

    def _store(self, images: str, kept: list[str], study: Study) -> Job:
        settings = stages.StoreReplay(seed=self.seed, per_class=study.replay.stored_per_class)
        return Job("store_replay", "", settings, {"images": [images], "kept": kept})

    def _evaluate(self, task: int, model: Job, replay: list[str]) -> Job:
        groundwork, study = self.groundwork, self.study
        settings = stages.Evaluate(
            strategy=self.name, seed=self.seed, task=task, sampler=study.sampler, compute=study.compute
        )
        inputs = {
            "model": [model.output],
            "replay": replay,
            "train": groundwork.files("train", until=task),
            "reference": [groundwork.real.output],
            **groundwork.scorers,
        }
        passes = self._sampling(task, study.evaluation.samples_per_class)
        return Job("evaluate", self._stem(self.name, task, "samples"), settings, inputs, passes=passes)

    def _sampling(self, task: int, per_class: int) -> int:
        return sum(len(each.classes) for each in self.groundwork.tasks[:task]) * per_class * self.study.sampler.steps
