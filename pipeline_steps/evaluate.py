"""Score a model on every task so far, and with it the replay set that the next task will learn from."""

from diffreplay.config.stages import Evaluate
from diffreplay.data.image_set import read_images, write_images
from diffreplay.data.tables import write_table
from diffreplay.diffusion.sampling import generate, place_for_sampling
from diffreplay.metrics.observing import Observer, add_scorer_inputs
from diffreplay.metrics.reference import Reference
from diffreplay.metrics.scoring import score_sets, scores_table
from diffreplay.models.denoiser import load_denoiser
from diffreplay.runtime.hardware import claim_process
from diffreplay.runtime.stage import Stage
from diffreplay.seeds import derive_seed

stage = Stage(__file__, __doc__, Evaluate)
stage.input("--model", "checkpoint")
stage.input("--replay", "image parquet", nargs="?")
stage.input("--reference", "from evaluate_real")
stage.input("--train", "one image parquet for each task so far, for the memorisation check", nargs="+")
add_scorer_inputs(stage)
stage.output("--samples", "image parquet of what was scored")
stage.output("--scores", "parquet")

with stage.running() as (files, settings):
    hardware = stage.on(claim_process(settings.compute))
    model, reference = load_denoiser(files.model), Reference.load(files.reference)
    counts = reference.counts_until(len(files.train))
    place_for_sampling(model, hardware, counts, settings.sampler)
    # The same noise for every strategy and task, so that what differs between two sets of samples is the model.
    samples = generate(model, counts, settings.sampler, derive_seed(settings.seed, "evaluation", settings.draw))

    sets = {"": samples} | ({"replay_": read_images(files.replay)} if files.replay else {})
    observer = Observer(files.judge, files.classifier, files.inception, files.dino, hardware)
    scores = score_sets(sets, observer, reference, files.train)
    write_images(files.samples, samples)
    write_table(files.scores, scores_table(scores, settings.strategy, settings.seed))
