"""Write a run's report, one HTML file that opens offline, and its tables and plots as files for a paper."""

from diffreplay.errors import warn
from diffreplay.pipeline.runtime import Runtime
from diffreplay.report.page import write_report
from diffreplay.report.run import Run
from diffreplay.stages import Report

stage = Runtime(Report, __doc__)

with stage.running() as (files, _):
    run = Run(files.metrics.parent)
    for warning in run.warnings:
        warn(warning)
    write_report(run, files.report, files.paper)
