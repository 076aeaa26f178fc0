"""Line up the training images of all tasks as one stream, and set their labels and tasks apart."""

from diffreplay.data.image_set import read_images, write_images
from diffreplay.data.stream import order_stream
from diffreplay.data.tables import write_table
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import OrderStream

stage = Runtime(OrderStream, __doc__)

with stage.running() as (files, settings):
    stream, truth = order_stream([read_images(path) for path in files.train], settings.stream, settings.seed)
    write_images(files.stream, stream)
    write_table(files.truth, truth)
