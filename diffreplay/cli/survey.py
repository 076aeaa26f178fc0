"""The work of `diffreplay check`: the first stage of a study or a lesson, on its own."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from diffreplay.classify.summaries import Summaries
from diffreplay.config.base import merged
from diffreplay.config.study import Study, load_study
from diffreplay.core.errors import DiffreplayError
from diffreplay.data.checking import CheckSettings, Survey, check_data
from diffreplay.data.digests import DataDigests
from diffreplay.data.sources.catalogue import downloads_of, source_at
from diffreplay.data.standard_downloads import download
from diffreplay.data.tasks import TaskData, form_tasks
from diffreplay.data.text_to_image import text_to_image_pipeline
from diffreplay.lessons.choice import beginning_of, choose
from diffreplay.lessons.jobs import LessonJobs
from diffreplay.lessons.wording import thresholds_in_words
from diffreplay.pipeline.run.running import Config, read_config
from diffreplay.storage.model_folder import FEATURES
from diffreplay.storage.start import Start


def survey_lesson(pictures: Path, configs: Sequence[Config], start: Path | None = None) -> Survey:
    """Check the pictures as a lesson would, for a new model or for the one in `start`."""
    choice = choose(pictures.expanduser(), *beginning_of(start, None, read_config(configs)))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lesson = LessonJobs(choice, folder, folder, DataDigests(folder))
        survey = check_data(CheckSettings.model_validate(lesson.job("check_data").settings))
        survey.warnings.extend(lesson.warnings)
        _add_needs(survey, choice.study, choice.start)
        _add_doubts(survey, lesson, folder)
    return survey


def _add_doubts(survey: Survey, lesson: LessonJobs, scratch: Path) -> None:
    """Fit the lesson's classifier, for what it says of the labels."""
    # These import torch, which the check of a study does not need.
    from diffreplay.classify.keeping import add_classes, doubts_in_words
    from diffreplay.evaluation.fixed_features import FixedFeatures, keep_features
    from diffreplay.evaluation.pretrained import FetchSettings, fetch_judge
    from diffreplay.models.hardware import select_hardware

    job = lesson.job("keep_classifier")
    pretrained = next(map(Path, job.inputs["pretrained"]), None)
    if pretrained and not pretrained.exists():
        try:
            fetch_judge(pretrained, FetchSettings.model_validate(lesson.job("fetch_judge").settings))
        except DiffreplayError as error:
            survey.warnings.append(f"The labels are not checked, and the lesson would fail. {error}")
            return
    keep_features(pretrained, scratch / FEATURES, job.settings["channels"])
    hardware = select_hardware(lesson.study.compute)
    features = FixedFeatures(scratch / FEATURES, hardware.device).for_classifying()
    kept_before = next(map(Path, job.inputs["kept"]), None)
    earlier = Summaries.to_add_to(kept_before, job.settings["side"])
    kept = add_classes(earlier, TaskData.model_validate(job.settings["task"]), features)
    survey.findings += thresholds_in_words(kept.summaries.thresholds)
    if kept.doubts:
        survey.findings.append(doubts_in_words(kept.doubts))


def survey_study(pictures: Path | None, configs: Sequence[Config]) -> Survey:
    """Check the data of this folder's study, or else `pictures` in its place."""
    study = _study(pictures, configs)
    data = study.data
    tasks = form_tasks(data, {})
    for task in tasks:
        for folder in downloads_of(task.source):
            _download_if_absent(Path(folder))

    settings = {
        "tasks": tasks,
        "reference_split": study.evaluation.split,
        "shape": data.shape,
        "split": data.split,
        "limits": data.limits,
    }
    survey = check_data(CheckSettings.model_validate(settings))
    if data.has_several_orders:
        survey.warnings.append("These are the tasks of one order. Each seed deals the classes into them in its own.")
    _add_needs(survey, study, Start(Path(study.start_from).expanduser()) if study.start_from else None)
    return survey


def _add_needs(survey: Survey, study: Study, start: Start | None) -> None:
    """Say what the first task will take, if it is on a text-to-image pipeline."""
    pipeline = text_to_image_pipeline(start.pipeline_location if start else study.model.pretrained)
    if pipeline is None:
        return
    # These import torch, which takes seconds.
    from diffreplay.models.hardware import select_hardware, using_threads
    from diffreplay.models.text_to_image.needs import needs_of

    rows = [row for row in survey.rows if row["task"] == 1]
    pictures = sum(int(row["train"]) for row in rows)
    with using_threads(study.compute.threads):
        needs = needs_of(pipeline, study, pictures, len(rows), select_hardware(study.compute))
    survey.findings.append(str(needs))


def _study(pictures: Path | None, configs: Sequence[Config]) -> Study:
    if Path("config.yaml").exists():
        configs = ["config.yaml", *configs]
    config = read_config(configs)
    if pictures:
        # The config's choice of classes is for its own data.
        every_class = {"tasks": None, "class_order": None, "sequence": None}
        config = merged(config, {"data": every_class | source_at(pictures.expanduser())})
    return load_study(config)


def _download_if_absent(folder: Path) -> None:
    if folder.exists():
        return
    partial = folder.with_name(f".{folder.name}.partial")
    download(folder.name, partial)
    partial.rename(folder)
