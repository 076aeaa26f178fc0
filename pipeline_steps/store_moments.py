"""Add the moments of the classes that have just ended to those kept from earlier ones."""

import torch

from diffreplay.checkpoints import STATE_KINDS, load_checkpoint, save_checkpoint
from diffreplay.data.image_set import read_images
from diffreplay.methods.moments import labels_in, unit_for, with_task
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import StoreMoments

stage = Runtime(StoreMoments, __doc__)

with stage.running() as (files, settings):
    torch.set_num_threads(1)
    images, kind = read_images(files.images), STATE_KINDS["moments"]
    state = with_task(load_checkpoint(files.kept, kind)[0] if files.kept else {}, images, settings.taught_before)
    save_checkpoint(files.moments, kind, state, {"labels": labels_in(state), "unit": unit_for(images.shape.size)})
