"""Gather the scores, costs and provenance of all jobs into the tables of a run."""

import json

import yaml

from diffreplay.config.stages import Aggregate
from diffreplay.data.tables import write_table
from diffreplay.files import write_text
from diffreplay.runtime.stage import Stage
from diffreplay.summary.examples import examples_table
from diffreplay.summary.lineage import read_records
from diffreplay.summary.memories import memories_table, trials_table
from diffreplay.summary.provenance import provenance
from diffreplay.summary.tables import costs_table, ddpo_table, metrics_table

stage = Stage(__file__, __doc__, Aggregate)
stage.input("--records", "the JSON record of each job, which names its files", nargs="+")
stage.output("--metrics", "parquet of all scores")
stage.output("--costs", "parquet of each job's time and peak memory")
stage.output("--ddpo", "parquet of each DDPO epoch")
stage.output("--memories", "parquet of each stream memory after each batch")
stage.output("--trials", "parquet of DCM's memory at other settings")
stage.output("--examples", "parquet of small grids of images")
stage.output("--config", "YAML of every setting")
stage.output("--provenance", "JSON of code, versions, devices and data fingerprints")

with stage.running() as (files, settings):
    records, study = read_records(files.records), settings.study
    write_table(files.metrics, metrics_table(records, study))
    write_table(files.costs, costs_table(records))
    write_table(files.ddpo, ddpo_table(records))
    write_table(files.memories, memories_table(records))
    write_table(files.trials, trials_table(records))
    write_table(files.examples, examples_table(records, study))
    resolved = study.model_dump(mode="json", exclude={"execution"})
    write_text(files.config, yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True))
    write_text(files.provenance, json.dumps(provenance(records), indent=2))
