"""The jobs of one strategy with one seed. What a strategy may see is decided here, by what its jobs are given."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from diffreplay import stages
from diffreplay.config.learning import Sampler
from diffreplay.config.methods import ADAPTERS, REWARDS, SELECTIONS
from diffreplay.config.study import Study
from diffreplay.model_header import named_code
from diffreplay.pipeline.plan.groundwork import Groundwork
from diffreplay.pipeline.plan.job import Job

State = dict[str, list[str]]
"""What one task hands to the next, under the names of train_task's inputs. Each is one file or none."""

TRIAL_TASKS = TRIAL_STEPS = 2


class StrategyJobs:
    def __init__(self, groundwork: Groundwork, name: str, seed: int, study: Study) -> None:
        """`study` has the strategy's own settings; the groundwork's has not."""
        self.groundwork, self.name, self.seed, self.study = groundwork, name, seed, study
        self.parts, self.start = study.strategy(name), groundwork.start
        self.leak_free = self.study.protocol.leak_free and self.parts.uses_reward_model
        self.fetched = self._fetch() if study.model.pretrained and not self.start else None
        self.inherited = self._inherited()

    def __iter__(self) -> Iterator[Job]:
        yield from filter(None, [self.fetched])
        yield from self._trial()
        yield from self._from_scratch() if self.parts.replay == "all" else self._task_after_task()

    def _fetch(self) -> Job:
        own, usual = (self.groundwork.fetch_model(each.model, "shared") for each in (self.study, self.groundwork.study))
        return own if own.settings == usual.settings else replace(own, owner=self.name)

    def _inherited(self) -> State:
        start, parts = self.start, self.parts
        if start is None:
            return {"start": [self.fetched.output]} if self.fetched else {}
        return {
            "start": [str(start.model)],
            **({"replay": start.stored_images(self.name)} if parts.replay == "stored" else {}),
            **({"fisher": start.state("fisher", self.name)} if parts.consolidates else {}),
            **({"moments": start.state("moments", self.name)} if parts.correction == "moments" else {}),
            **({"kept": start.methods_state(self.name)[0]} if parts.carries_state else {}),
        }

    def _from_scratch(self) -> Iterator[Job]:
        last = len(self.groundwork.tasks)
        for task in range(1 if self.study.joint.every_task else last, last + 1):
            jobs = list(self._learn(task, self.groundwork.files("train", until=task), self.inherited))
            yield from jobs
            yield from self._evaluate(task, jobs[-1], replay=[])

    def _task_after_task(self) -> Iterator[Job]:
        files, state = self.groundwork.files("train"), self.inherited
        if self.start and self.parts.replay == "generated":
            yield (replay := self._place(partial(self._generate, 0, str(self.start.model), []), 0, "replay", "replay"))
            state = state | {"replay": [replay.output]}
        for task, own in enumerate(files, 1):
            yield from (learning := list(self._learn(task, [own], state)))
            goes_on, has_next = learning[-1], task < len(files)
            keeping = dict(self._keep(task, goes_on, own, state))
            replaying = list(self._replay(task, goes_on)) if self.parts.replay == "generated" and has_next else []
            yield from [*keeping.values(), *replaying]

            state = {"start": [goes_on.output]} | {name: [job.output] for name, job in keeping.items()}
            if replaying:
                state["replay"] = [replaying[-1].output]
            if self.parts.carries_state:
                state["kept"] = [job.outputs["state"] for job in learning if isinstance(job.settings, stages.TrainTask)]
            yield from self._evaluate(task, goes_on, state.get("replay", []) if has_next else [])

    def _learn(self, task: int, images: list[str], state: State) -> Iterator[Job]:
        """Ends with the job whose model goes on."""
        if self.leak_free:
            inputs = {"train": images, "replay": state.get("replay", [])}
            yield self._at(replace(self.groundwork.classifier, inputs=inputs), self.name, task, "classifier")
        direct = self.parts.refinement == "direct"
        shared_name = f"model_with_replay_{self.parts.replay_loss}" if state.get("replay") else "model"
        takes_over = any(paths for name, paths in self.inherited.items() if name != "start")
        adapts = self.parts.adapter != "none" and state.get("start")
        is_own = self.parts.own_penalty or self.parts.methods or takes_over or adapts
        train = partial(self._train, task, images, state)
        yield (trained := self._place(train, task, "trained" if direct else "model", None if is_own else shared_name))
        if direct:
            yield self._refined(task, trained, "model")

    def _keep(self, task: int, model: Job, images: str, state: State) -> Iterator[tuple[str, Job]]:
        """What can only be made while the task's images are at hand. It is made after the last task too."""
        replay = self.study.replay
        before = self.start.pictures if self.start else {}
        known = {
            each.label: before[each.label] for each in self.groundwork.tasks[task - 1].classes if each.label in before
        }
        keepers: dict[str, stages.Stage] = {}
        if self.parts.consolidates:
            keepers["fisher"] = stages.EstimateFisher.of(
                self.study, self.parts, seed=self.seed, trusted=self._trusted(self.study)
            )
        if self.parts.correction == "moments":
            keepers["moments"] = stages.StoreMoments(taught_before=known)
        if self.parts.replay == "stored":
            keepers["replay"] = stages.StoreReplay(
                taught_before=known,
                seed=self.seed,
                per_class=replay.stored_per_class,
                total=replay.stored_total,
                selection=replay.stored_selection,
            )
        for name, settings in keepers.items():
            offered = {"model": [model.output], "images": [images], "kept": state.get(name, [])}
            yield (
                name,
                self._at(Job(settings, {each: offered[each] for each in settings.inputs}), self.name, task, name),
            )

    def _replay(self, task: int, model: Job) -> Iterator[Job]:
        """Ends with the job that generates the replay set."""
        if self.parts.refinement == "teacher":
            yield (model := self._refined(task, model, "teacher"))
        picker = self._classifier(task) if self.parts.selection == "filter" else []
        shared_name = f"{_last_part(model)}_{'filtered' if picker else 'replay'}"
        yield self._place(partial(self._generate, task, model.output, picker), task, "replay", shared_name)

    def _refined(self, task: int, trained: Job, name: str) -> Job:
        reward = self.parts.reward
        shared_name = f"{_last_part(trained)}_{'anchored' if self.parts.anchored else 'refined'}_{reward}"
        refine = partial(self._refine, task, trained.output)
        return self._place(refine, task, name, shared_name if reward in REWARDS else None)

    def _classifier(self, task: int) -> list[str]:
        shared = self.groundwork.classifier
        return [(self._at(shared, self.name, task, "classifier") if self.leak_free else shared).output]

    def _place(self, make: Callable[[Study], Job], task: int, name: str, shared_name: str | None) -> Job:
        """Work on task 1 goes to the shared folder, unless something of this strategy's own has a part in it.

        Which other strategies run has no say, or adding one would move files and rerun the rest.
        """
        job = make(self.study)
        own_folder = f"{self.groundwork.folder}/{self.name}/"
        own_inputs = any(path.startswith(own_folder) for paths in job.inputs.values() for path in paths)
        if task <= 1 and shared_name and not own_inputs and job.settings == make(self.groundwork.study).settings:
            return self._at(job, "shared", task, shared_name)
        return self._at(job, self.name, task, name)

    def _at(self, job: Job, owner: str, task: int, name: str) -> Job:
        return replace(job, folder=self.groundwork.folder, owner=owner, place=f"seed{self.seed}/task{task}/{name}")

    def _trusted(self, study: Study, with_methods: bool = True) -> tuple[str, ...]:
        """The plan has seen that the config names all that the first checkpoint does."""
        inherited = named_code(self.start.description) if self.start else []
        methods = [study.methods[name].use for name in self.parts.methods if with_methods]
        return tuple(dict.fromkeys([*inherited, *study.model.references, *methods]))

    def _common(self, study: Study, task: int) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "task": task,
            "earlier_tasks": self.start.tasks_learned if self.start else 0,
            "trusted": self._trusted(study, with_methods=task > 0),
            "compute": study.compute,
        }

    def _trial(self) -> Iterator[Job]:
        """Nothing waits for it, so it moves no result; but it is the most urgent job, and a failure stops all."""
        study, stores = self.study, self.parts.replay == "stored"
        selection = study.replay.stored_selection if stores else "balanced"
        if self.parts.methods or study.model.references or selection not in SELECTIONS:
            train = study.train.model_copy(update={"steps": TRIAL_STEPS})
            common = self._common(study, 1) | {
                "seed": 0,
                "compute": study.compute.model_copy(update={"compile": "never"}),
            }
            replays = stores or self.parts.replay == "generated"
            own = {
                "train": train,
                "replays": replays,
                "needs_fixed_parameters": self.parts.consolidates,
                "selection": selection,
                "stored_per_class": study.replay.stored_per_class,
            }
            inputs = {name: self.inherited.get(name, []) for name in ("start", "kept")}
            inputs["images"] = self.groundwork.unshuffled.files("train")[
                : 1 if self.parts.replay == "all" else TRIAL_TASKS
            ]
            settings = stages.TryPlugins.of(
                study, self.parts, [name for name in ("start",) if inputs[name]], **common, **own
            )
            yield Job(settings, inputs, self.groundwork.folder, self.name, "trial")

    def _train(self, task: int, images: list[str], state: State, study: Study) -> Job:
        # Training from scratch gets the steps that the others have had in all.
        train = study.train.model_copy(update={"steps": study.train.steps * len(images)})
        given = [name for name, paths in state.items() if paths]
        if self.parts.has_lora and "start" in given and study.adapters.learning_rate:
            train = train.model_copy(update={"learning_rate": study.adapters.learning_rate})
        settings = stages.TrainTask.of(study, self.parts, given, train=train, **self._common(study, task))
        inputs = {name: state.get(name, []) for name in settings.inputs} | {"images": images}
        # Distilling asks the previous model about half of each batch, or so.
        return Job(
            settings, inputs, passes=round((3.5 if settings.distillation else 3) * train.steps * train.batch_size)
        )

    def _refine(self, task: int, model: str, study: Study) -> Job:
        ddpo, reward = study.ddpo, self.parts.reward
        settings = stages.DdpoRefine(
            ddpo=ddpo,
            sampler=study.sampler,
            kl_weight=study.anchor.kl_weight if self.parts.anchored else 0,
            reward=reward,
            reward_settings=study.rewards.model_dump().get(reward, {}),
            **self._common(study, task),
        )
        states = ddpo.epochs * ddpo.batches_per_epoch * ddpo.batch_size * study.sampler.steps
        inputs = {"start": [model], "classifier": self._classifier(task)}
        return Job(settings, inputs, passes=states * (1 + 3 * ddpo.inner_epochs))

    def _generate(self, task: int, model: str, picker: list[str], study: Study) -> Job:
        settings = stages.GenerateReplay(
            per_class=study.replay.generated_per_class,
            candidates=study.replay.filter_candidates if picker else 1,
            sampler=study.replay_sampler,
            **self._common(study, task),
        )
        passes = self._sampling(task, settings.per_class * settings.candidates, settings.sampler)
        return Job(settings, {"model": [model], "classifier": picker}, passes=passes)

    def _evaluate(self, task: int, model: Job, replay: list[str]) -> Iterator[Job]:
        groundwork, study = self.groundwork, self.study
        if task < len(groundwork.tasks) and not study.evaluation.every_task:
            return
        settings = stages.Evaluate(
            strategy=self.name,
            seed=self.seed,
            task=task,
            sampler=study.sampler,
            draw=study.evaluation.draw,
            learner=self.parts.learner,
            measures=groundwork.measures,
            trusted=(*self._trusted(study), *filter(None, [ADAPTERS.get(self.parts.adapter)])),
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
        passes = self._sampling(task, study.evaluation.samples_per_class, study.sampler)
        yield self._at(Job(settings, inputs, passes=passes), self.name, task, "samples")

    def _sampling(self, task: int, per_class: int, sampler: Sampler) -> int:
        classes = sum(len(each.classes) for each in self.groundwork.tasks[:task])
        return (classes + (len(self.start.classes) if self.start else 0)) * per_class * sampler.passes


def _last_part(job: Job) -> str:
    return job.place.rpartition("/")[2]
