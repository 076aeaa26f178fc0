"""Line up the training images of all tasks as one stream, and set their labels and tasks apart."""

from diffreplay.config.stages import OrderStream
from diffreplay.data.image_set import read_images, write_images
from diffreplay.data.stream import order_stream
from diffreplay.data.tables import write_table
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, OrderStream)
stage.input("--train", "one image parquet for each task, in order", nargs="+")
stage.output("--stream", "image parquet in order of arrival, in which every label is 0")
stage.output("--truth", "parquet of each image's true label and task")

with stage.running() as (files, settings):
    stream, truth = order_stream([read_images(path) for path in files.train], settings.stream, settings.seed)
    write_images(files.stream, stream)
    write_table(files.truth, truth)
