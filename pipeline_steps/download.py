"""Download a standard data set, or the weights behind a standard score."""

from diffreplay.downloads import download
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import Download

stage = Runtime(Download, __doc__)

with stage.running() as (files, settings):
    download(settings.name, files.folder)
