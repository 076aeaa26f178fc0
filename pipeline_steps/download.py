"""Download a standard data set, or the weights behind a standard score."""

from diffreplay.config.stages import Download
from diffreplay.downloading import download
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, Download)
stage.output("--folder", "where the files go")

with stage.running() as (files, settings):
    download(settings.name, files.folder)
