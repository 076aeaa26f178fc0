"""Add the moments of the classes that have just ended to those kept from earlier ones."""

import torch

from diffreplay.config.stages import NoSettings
from diffreplay.data.image_set import read_images
from diffreplay.memory.moments import class_moments, load_moments, save_moments
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, NoSettings)
stage.input("--images", "image parquet of the task")
stage.input("--kept", "this stage's output for the task before", nargs="?")
stage.output("--moments", "safetensors")

with stage.running() as (files, _):
    torch.set_num_threads(1)
    images, kept = read_images(files.images), load_moments(files.kept) if files.kept else {}
    save_moments(files.moments, kept | class_moments(images), side=images.pixels.shape[-1])
