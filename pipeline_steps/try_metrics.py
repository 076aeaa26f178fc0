"""Call a study's own metrics once, with some real images in place of samples."""

from diffreplay.data.image_set import read_images
from diffreplay.evaluation.features import ImageFeatures
from diffreplay.evaluation.metrics import Metrics
from diffreplay.files import write_text
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import TryMetrics

stage = Runtime(TryMetrics, __doc__)

with stage.running() as (files, settings):
    real = read_images(files.images)
    some = real.first(dict.fromkeys(real.names, settings.per_class))
    samples, references = (ImageFeatures(each.pixels, each.labels, each.names, {}) for each in (some, real))
    Metrics(settings.measures)(samples, references)
    write_text(files.passed, "".join(f"{each}\n" for each in settings.references_with(())))
