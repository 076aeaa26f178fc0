"""Decode every image of a study, and name all damaged files and all classes too small to use."""

import pyarrow as pa

from diffreplay.config.stages import CheckData
from diffreplay.data.checking import check_data
from diffreplay.data.tables import write_table
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, CheckData)
stage.output("--classes", "parquet of each class's task, label, name and number of images")

with stage.running() as (files, settings):
    write_table(files.classes, pa.Table.from_pylist(check_data(settings)))
