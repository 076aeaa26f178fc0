"""Gather the scores, costs and provenance of all jobs into the tables of a run."""

import json
from collections.abc import Sequence
from pathlib import Path

import yaml

from diffreplay.config.base import Settings
from diffreplay.config.study import Study
from diffreplay.core.files import write_text
from diffreplay.pipeline.run.stage import Stage
from diffreplay.report import gathering
from diffreplay.report.examples import examples_table, held_table
from diffreplay.report.provenance import provenance, write_sources
from diffreplay.storage.records import read_record
from diffreplay.storage.start import Start
from diffreplay.storage.tables import write_table


class AggregateSettings(Settings):
    study: Study = Study()
    warnings: dict[str, tuple[str, ...]] = {}
    """What the plan can tell will not act as it is meant to, with the strategies that it concerns."""


def main(argv: Sequence[str] | None = None) -> None:
    stage = Stage(__file__, __doc__, AggregateSettings)
    stage.input("records", "the JSON record of each job, which names its files", "+")
    stage.output("metrics", "parquet of all scores")
    stage.output("costs", "parquet of each job's time and peak memory")
    stage.output("ddpo", "parquet of each DDPO epoch")
    stage.output("memories", "parquet of each stream memory after each batch")
    stage.output("trials", "parquet of DCM's memory at other settings")
    stage.output("held", "parquet of what each stream memory holds in the end, by class", beside=".held.parquet")
    stage.output("growth", "parquet of when learners on a stream added components", beside=".growth.parquet")
    stage.output("examples", "parquet of small grids of images")
    stage.output("config", "YAML of every setting")
    stage.output("provenance", "JSON of code, versions, devices, data fingerprints and warnings")
    stage.output("code", "zip of the user's own Python files that the jobs ran", beside=".code.zip")
    with stage.running(argv) as (files, settings):
        study = settings.study
        records = [read_record(path) for path in files.records]
        write_table(files.metrics, gathering.metrics_table(records, study))
        write_table(files.costs, gathering.costs_table(records))
        write_table(files.ddpo, gathering.ddpo_table(records))
        write_table(files.memories, gathering.memories_table(records))
        write_table(files.trials, gathering.trials_table(records))
        write_table(files.held, held_table(records))
        write_table(files.growth, gathering.growth_table(records))
        copied = Start(Path(study.start_from).expanduser()).copied if study.start_from else []
        write_table(files.examples, examples_table(records, study, hidden=copied))
        resolved = study.model_dump(mode="json", exclude={"execution"})
        write_text(files.config, yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True))
        write_text(files.provenance, json.dumps(provenance(records, settings.warnings), indent=2))
        write_sources(files.code, records)


if __name__ == "__main__":
    main()
