"""Write a run's report, one HTML file that opens offline, and its tables and plots as files for a paper."""

from diffreplay.pipeline.runtime import Runtime
from diffreplay.report.page import write_report
from diffreplay.report.run import Run
from diffreplay.stages import Report

stage = Runtime(Report, __doc__)

with stage.running() as (files, _):
    write_report(Run(files.metrics.parent), files.report, files.paper)
