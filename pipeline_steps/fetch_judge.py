"""Copy the pretrained network under the judge into the run, from the Hugging Face hub or from a folder."""

from diffreplay.evaluation.pretrained import fetch_judge
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import FetchJudge

stage = Runtime(FetchJudge, __doc__)

with stage.running() as (files, settings):
    fetch_judge(files.pretrained, settings)
