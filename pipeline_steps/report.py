"""Write a run's report, one HTML file that opens offline, and its tables and plots as files for a paper."""

from diffreplay.config.stages import NoSettings
from diffreplay.report.page import write_report
from diffreplay.report.run import Run
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, NoSettings)
stage.input("--metrics", "a run's metrics.parquet; its other tables are found from there")
stage.output("--report", "HTML")
stage.output("--paper", "folder of CSV, LaTeX and PDF files")

with stage.running() as (files, _):
    write_report(Run(files.metrics.parent), files.report, files.paper)
