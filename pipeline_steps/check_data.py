"""Decode every image of a study, say what was understood, and name all that is damaged or too small."""

import pyarrow as pa

from diffreplay.data.checking import check_data
from diffreplay.data.tables import write_table
from diffreplay.errors import warn
from diffreplay.pipeline.runtime import Runtime, logger
from diffreplay.stages import CheckData

stage = Runtime(CheckData, __doc__)

with stage.running() as (files, settings):
    survey = check_data(settings)
    logger.info("The data:\n%s", survey)
    for warning in survey.warnings:
        warn(warning)
    write_table(files.classes, pa.Table.from_pylist(survey.rows))
