"""Decode every image of a study, and name all damaged files and all classes too small to use."""

import pyarrow as pa

from diffreplay.data.checking import check_data
from diffreplay.data.tables import write_table
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import CheckData

stage = Runtime(CheckData, __doc__)

with stage.running() as (files, settings):
    write_table(files.classes, pa.Table.from_pylist(check_data(settings)))
