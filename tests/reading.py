"""A source, as the first two stages of a study read it."""

from diffreplay.config.data import Data
from diffreplay.data.checking import check_data
from diffreplay.data.preparing import prepare_task
from diffreplay.data.tasks import form_tasks
from diffreplay.stages import CheckData, PrepareData


def survey(path, source="folder", **settings):
    data = Data(source=source, path=str(path), **settings)
    return check_data(CheckData(tasks=form_tasks(data, {}), shape=data.shape, split=data.split, limits=data.limits))


def prepare(path, source="folder", **settings):
    data = Data(source=source, path=str(path), **settings)
    return dict(prepare_task(PrepareData(task=form_tasks(data, {})[0], shape=data.shape, split=data.split)))


def as_set(pixels):
    return {image.tobytes() for image in pixels}
