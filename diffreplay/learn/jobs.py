"""The jobs of a lesson: those of a study's task, on all the pictures, and a scoring that needs no old ones."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from diffreplay.checkpoints import METHODS_STATE, STATE_FILES, STATISTICS, STORED, describe_checkpoint
from diffreplay.config.study import Study
from diffreplay.config.sweeps import Point
from diffreplay.data.digests import DataDigests
from diffreplay.errors import DiffreplayError
from diffreplay.lesson_folder import FEATURES, YARDSTICK, Manifest
from diffreplay.model_header import AUTOENCODER_FILE, BASE, describe_model, shared_base
from diffreplay.pipeline.checks import check_setup, warnings_of
from diffreplay.pipeline.estimate import network_evaluations
from diffreplay.pipeline.jobs import Files, Job
from diffreplay.pipeline.settings import data_digest, settings_of, unnamed_outputs
from diffreplay.pipeline.study import Place, Setup

SAMPLES_PER_CLASS = 64
_MODEL, _HISTORY, _STATE = "model.safetensors", "history.parquet", "model.state.safetensors"
_ENCODER, _AUTOENCODER = "encoder.safetensors", {"autoencoder": AUTOENCODER_FILE}


class LessonJobs:
    def __init__(self, study: Study, folder: Path, earlier: Manifest | None, digests: DataDigests) -> None:
        self.study, self.name, self.number = study, study.strategies[0], earlier.lesson + 1 if earlier else 1
        self.earlier, self._digests = earlier, digests
        check_setup(setup := Setup(study, folder, digests))
        self.at = at = Place(setup, self.name, study.seeds[0], task=1)
        self.start, self.warnings, self._folder = at.start, [*warnings_of(at, Point(self.name, {}))], folder
        if at.uses_reward_model(at.methods):
            raise DiffreplayError(f"A method of {self.name} needs a reward model of all classes, which no lesson has.")
        self.jobs: list[Job] = []
        """In an order in which they can run."""
        self._also_kept: list[str] = []

        self._add("check_data", {}, {"classes": "classes.parquet"}, split=None)
        splits = {split: f"{split}.parquet" for split in ("train", "validation", "test")}
        pictures = [self._add("prepare_data", {}, splits, split=None).output]
        self.private = [Path(pictures[0])]
        """The files that hold the pictures, in one form or another."""
        self._autoencoder = [str(at.start.autoencoder)] if at.start and at.is_in_latents else []
        if at.is_in_latents:
            self._autoencoder = self._autoencoder or [self._add("fetch_autoencoder", {}, _AUTOENCODER).output]
            given = {"images": pictures, "autoencoder": self._autoencoder}
            pictures = [self._add("encode_images", given, {"latents": "latents.parquet"}).output]
            self.private.append(Path(pictures[0]))
        before = {
            name: [str(at.start.model.with_name(name))] if at.start and earlier else []
            for name in (YARDSTICK, FEATURES)
        }
        if not earlier and study.judge.is_pretrained(study.data.shape):
            before[FEATURES] = [self._add("fetch_judge", {}, {"pretrained": FEATURES}).output]
        self._model, self._states = self._learn(pictures)
        # What cannot be downloaded is known before anything trains.
        self.jobs.sort(key=lambda job: job.stage != "check_data" and not job.stage.startswith("fetch_"))
        start = [str(at.start.model)] if at.start else []
        inputs = {
            "model": [self._model],
            "images": pictures,
            "start": start,
            "kept": before[YARDSTICK],
            "pretrained": before[FEATURES],
        }
        outputs = {"scores": "scores.parquet", "shown": "shown.parquet", "yardstick": YARDSTICK, "features": FEATURES}
        self.scoring = self._add("score_lesson", inputs, outputs, lesson=self.number, samples=SAMPLES_PER_CLASS)

    def with_steps(self, steps: int) -> "LessonJobs":
        study = self.study.model_copy(update={"train": self.study.train.model_copy(update={"steps": steps})})
        return LessonJobs(study, self._folder, self.earlier, self._digests)

    def kept_files(self) -> Iterator[tuple[str, Path]]:
        """What goes into the model folder, under the names at which `start_from` looks."""
        yield _MODEL, (model := Path(self._model))
        if base := shared_base(model, describe_model(model)):
            yield BASE, base
        yield from ((AUTOENCODER_FILE, Path(path)) for path in self._autoencoder)
        yardstick = self.scoring.outputs["yardstick"], self.scoring.outputs["features"]
        for path in map(Path, (*yardstick, *self._states, *self._also_kept)):
            if path.name != _STATE or describe_checkpoint(path, METHODS_STATE)["methods"]:
                yield path.name, path

    def _learn(self, pictures: list[str]) -> tuple[str, Sequence[str]]:
        """The Snakefile's chain for one task. Returns the model that goes on, and the methods' states."""
        at, parts, kept = self.at, self.at.parts, self.at.inherited(self.at.methods)
        start = [str(at.start.model)] if at.start else []
        if not start and at.study.model.pretrained:
            start = [self._add("fetch_model", {}, {"model": BASE}).output]
        given = {"images": pictures, "start": start, "kept": kept, "autoencoder": self._autoencoder}
        if at.has_own_code:
            self._add("try_plugins", given, {"passed": "trial.txt"})
        replay = at.inherited([STORED]) if parts.replay == "stored" else []
        if at.start and parts.replay == "generated":
            drawn = self._add("generate_replay", {"model": start, "kept": kept}, {"replay": "replay.parquet"}, task=0)
            replay = [drawn.output]
        given = given | {"replay": replay}
        last = trained = self._add("train_task", given, {"model": _MODEL, "history": _HISTORY, "state": _STATE})
        if parts.refinement == "direct":
            inputs = {"start": [trained.output], **self._for_the_reward(pictures, replay)}
            last = self._add("ddpo_refine", inputs, {"model": _MODEL, "history": _HISTORY})
        if not at.has_end_task:
            return last.output, [trained.outputs["state"]]
        given = given | {"trained": [last.output], "progress": [trained.outputs["state"]]}
        model, *states = self._add("end_task", given, {"model": _MODEL, "state": _STATE}).outputs.values()
        return model, states

    def _for_the_reward(self, pictures: list[str], replay: list[str]) -> Files:
        at = self.at
        if at.parts.uses_reward_model:
            given = {"train": pictures, "replay": replay, "autoencoder": self._autoencoder}
            return {"classifier": [self._add("train_classifier", given, {"model": _MODEL}).output]}
        if not at.parts.uses_encoder:
            return {}
        kept = at.inherited([STATISTICS])
        beside = [str(path) for each in kept if (path := Path(each).with_name(_ENCODER)).exists()]
        encoder = beside or [self._add("fetch_encoder", {}, {"encoder": _ENCODER}).output]
        given = {"images": pictures, "kept": kept, "encoder": encoder, "autoencoder": self._autoencoder}
        statistics = [self._add("keep_statistics", given, {"statistics": STATE_FILES[STATISTICS]}).output]
        self._also_kept += [*encoder, *statistics]
        return {"statistics": statistics, "encoder": encoder}

    def _add(self, stage: str, inputs: Files, names: dict[str, str], task: int = 1, **changes: Any) -> Job:
        at, folder = self.at.at(task), self._folder / stage
        settings = settings_of(stage, at) | changes
        # A flag gives the threads, so that a lesson can go on with another number of them.
        settings.get("compute", {}).pop("threads", None)
        outputs = {role: str(folder / name) for role, name in (names | unnamed_outputs(stage, settings)).items()}
        work, data = network_evaluations(stage, at, settings), partial(data_digest, stage, at)
        self.jobs.append(job := Job(stage, stage, settings, inputs, outputs, str(folder / "record.json"), data, work))
        return job
