"""Write a run's report: one HTML file that opens offline."""

from diffreplay.config.stages import NoSettings
from diffreplay.files import write_text
from diffreplay.report.page import render
from diffreplay.report.run import Run
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, NoSettings)
stage.input("--metrics", "a run's metrics.parquet; its other tables are found from there")
stage.output("--report", "HTML")

with stage.running() as (files, _):
    write_text(files.report, render(Run.load(files.metrics)))
