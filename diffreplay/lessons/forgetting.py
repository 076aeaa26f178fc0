"""`diffreplay forget`: a model folder without some classes."""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from diffreplay.config.base import validate
from diffreplay.config.compute import Compute
from diffreplay.config.methods import STATISTICS_FILE
from diffreplay.config.sections import Ewc as EwcSettings
from diffreplay.config.train import Train
from diffreplay.core.errors import DiffreplayError
from diffreplay.data.image_set import ImageSet
from diffreplay.evaluation.fixed_features import FixedFeatures
from diffreplay.lessons.editing import Edit, known_among
from diffreplay.lessons.jobs import MODEL, STATE
from diffreplay.lessons.lesson import Lesson
from diffreplay.lessons.page import write_lesson
from diffreplay.lessons.scoring import LessonScorer
from diffreplay.methods.ewc import FISHER_FILE, Ewc
from diffreplay.methods.mas import Mas
from diffreplay.methods.moments import MOMENTS_FILE
from diffreplay.methods.unlearning import own_samples, unlearn
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.hardware import select_hardware, without_tf32
from diffreplay.storage.checkpoints import METHODS_STATE, describe_checkpoint, load_checkpoint, save_checkpoint
from diffreplay.storage.header import named_code
from diffreplay.storage.model_folder import FEATURES, SCORES, YARDSTICK
from diffreplay.storage.sampler_note import note_sampler
from diffreplay.storage.standalone import copy_model
from diffreplay.storage.start import Start
from diffreplay.storage.tables import read_table, write_table
from diffreplay.storage.yardstick import load_yardstick, save_yardstick
from diffreplay.training.checkpoints import load_denoiser, save_denoiser
from diffreplay.training.method import Method, Task

FORGETTING_STEPS = 200
_MAS_IMPORTANCE = "(mas)/importance"
_WRITTEN_ANEW = (STATE, FISHER_FILE.name, MOMENTS_FILE.name, STATISTICS_FILE.name)

logger = logging.getLogger(__name__)


def forget(
    folder: str | Path, classes: Sequence[str], out: str | Path, *, steps: int = FORGETTING_STEPS, device: str = "auto"
) -> Lesson:
    """Write to `out` the model of `folder`, taught not to draw these classes, and without what describes them."""
    edit = Edit(folder, out, ["forget", classes, steps])
    if edit.is_done:
        return edit.result
    forgotten = known_among(edit.classes, [classes] if isinstance(classes, str) else classes)
    names = {name: name for name in edit.classes if name not in forgotten}
    if not names:
        raise DiffreplayError("No class would be left. Delete the folder.")
    manifest = edit.manifest_with(names)
    if not edit.draws:
        with edit.new_folder(names) as new_folder:
            write_lesson(new_folder, manifest, "")
        return edit.result

    start = Start(edit.source)
    _require_built_in_methods(start)
    train = validate(Train, manifest.config["train"] | {"steps": steps})
    hardware = select_hardware(validate(Compute, {"device": device}))
    manifest = manifest.model_copy(update={"lesson": manifest.lesson + 1})
    with edit.new_folder(names, without=[*_WRITTEN_ANEW, *edit.files_of_networks]) as new_folder, without_tf32():
        logger.info("Teaching the model, in %d steps, to draw what is left in place of what it forgets", steps)
        model = load_denoiser(start.model).to_device(hardware)
        model.sampler = start.sampler
        gone = [label for label, name in model.classes.items() if name in forgotten]
        _write_without(model, gone, train, new_folder / MODEL)

        model = load_denoiser(new_folder / MODEL).to_device(hardware)
        model.sampler = start.sampler
        _keep_moments(edit.source, new_folder, model.classes)
        _estimate_importances(edit.source, new_folder, model)
        _score(new_folder, model, manifest.lesson)
        counted = "1 class" if len(forgotten) == 1 else f"{len(forgotten)} classes"
        write_lesson(new_folder, manifest, f"This lesson took {steps} steps to forget {counted}.")
    return edit.result


def _write_without(model: Denoiser, gone: Collection[int], train: Train, target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as name:
        scratch = Path(name)
        unlearn(model, gone, train, scratch)
        save_denoiser(scratch / MODEL, model)
        copy_model(scratch / MODEL, target, changes={})
    note_sampler(target, model.sampler)


def _require_built_in_methods(start: Start) -> None:
    state = start.given / STATE
    methods = describe_checkpoint(state, METHODS_STATE)["methods"] if state.exists() else []
    own = [*named_code(start.description), *(name for name in methods if not name.startswith("("))]
    if own:
        raise DiffreplayError(f"Only you know what {', '.join(own)} keeps of a class, so it cannot be forgotten here.")


def _keep_moments(source: Path, target: Path, labels: Collection[int]) -> None:
    for state_file in (MOMENTS_FILE, STATISTICS_FILE):
        file = state_file.name
        if (source / file).exists():
            state, description = load_checkpoint(source / file, state_file.kind)
            kept = {key: tensor for key, tensor in state.items() if int(key.partition(".")[2]) in labels}
            description["labels"] = [label for label in description["labels"] if label in labels]
            save_checkpoint(target / file, state_file.kind, kept, description)


def _samples_by_lesson(model: Denoiser, lesson: Lesson) -> list[ImageSet]:
    labels_by_lesson = defaultdict[int, list[int]](list)
    for label, name in model.classes.items():
        labels_by_lesson[lesson.classes[name]["taught_in"]].append(label)
    return [own_samples(model, labels) for labels in labels_by_lesson.values()]


def _estimate_importances(source: Path, target: Path, model: Denoiser) -> None:
    """Make the sums of EWC and MAS anew, from the model's samples, as no class can be taken out of them."""

    def state_after_tasks(method: Method) -> Mapping[str, object]:
        for number, images in enumerate(_samples_by_lesson(model, Lesson(source)), 1):
            method.end_task(Task(number, model, images))
        return method.state_dict()

    samples = EwcSettings().samples
    fisher = FISHER_FILE.name
    if (source / fisher).exists():
        terms, _ = load_checkpoint(source / fisher, FISHER_FILE.kind)
        ewc = Ewc(rank1="directions" in terms, samples=samples)
        save_checkpoint(target / fisher, FISHER_FILE.kind, state_after_tasks(ewc), {})
    if (source / STATE).exists():
        states, description = load_checkpoint(source / STATE, METHODS_STATE)
        if _MAS_IMPORTANCE in states:
            states[_MAS_IMPORTANCE] = state_after_tasks(Mas(weight=1, samples=samples))["importance"]
        save_checkpoint(target / STATE, METHODS_STATE, states, description)


def _score(folder: Path, model: Denoiser, lesson: int) -> None:
    features = FixedFeatures(folder / FEATURES, model.device)
    scorer = LessonScorer(features, model.codec, load_yardstick(folder / YARDSTICK))
    scores = scorer.score_model(lesson, model, pictures=None)
    save_yardstick(folder / YARDSTICK, scorer.records)
    write_table(folder / SCORES, pa.concat_tables([read_table(folder / SCORES), scores]))
