"""Gather the scores, costs and provenance of all jobs into the tables of a run."""

import json

import yaml

from diffreplay.data.tables import write_table
from diffreplay.files import write_text
from diffreplay.pipeline.runtime import Runtime
from diffreplay.records import read_record
from diffreplay.report.examples import examples_table
from diffreplay.report.gathering import (
    costs_table,
    ddpo_table,
    growth_table,
    memories_table,
    metrics_table,
    trials_table,
)
from diffreplay.report.provenance import provenance
from diffreplay.stages import Aggregate

stage = Runtime(Aggregate, __doc__)

with stage.running() as (files, settings):
    records, study = [read_record(path) for path in files.records], settings.study
    write_table(files.metrics, metrics_table(records, study))
    write_table(files.costs, costs_table(records))
    write_table(files.ddpo, ddpo_table(records))
    write_table(files.memories, memories_table(records))
    write_table(files.trials, trials_table(records))
    write_table(files.growth, growth_table(records))
    write_table(files.examples, examples_table(records, study))
    resolved = study.model_dump(mode="json", exclude={"execution"})
    write_text(files.config, yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True))
    write_text(files.provenance, json.dumps(provenance(records, settings.caveats), indent=2))
