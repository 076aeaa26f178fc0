"""The stages that train the judge, and score models and real images by it."""

from diffreplay.config.metrics import BUILT_IN_MEASURES, Evaluation, Measure, downstream
from diffreplay.config.stream import LEARNER_LOADER
from diffreplay.pipeline.plan.place import Place
from diffreplay.pipeline.plan.stages import slices
from diffreplay.pipeline.plan.stages.declaration import REAL, Slice, StageDeclaration

# Decoding one picture takes as long as this many evaluations of the network of clothing.yaml.
DECODING_EVALUATIONS = 750
# The judge is taken to train on this many images in the time of one evaluation of the U-Net.
JUDGE_IMAGES_PER_EVALUATION = 3


class TrainJudge(StageDeclaration, stage="train_judge"):
    runs_the_model = False

    def settings(self) -> Slice:
        return {"judge": self.study.judge.model_dump(exclude={"classifier_side"}), "compute": self.study.compute}

    def network_evaluations(self) -> int:
        return self.study.judge.steps * self.study.judge.batch_size // JUDGE_IMAGES_PER_EVALUATION


class EvaluateReal(StageDeclaration, stage="evaluate_real"):
    common_folder = REAL

    def settings(self) -> Slice:
        # These two settings concern only the models. They are pinned, so that a change in them does not rerun this job.
        evaluation = dict(self.study.evaluation) | {"draw": 0, "every_task": True}
        return {
            "evaluation": evaluation,
            "measures": measures_of(self.study.evaluation),
            "seed": self.place.seed,
            "compute": self.study.compute,
        }

    def data_digest(self) -> str:
        evaluation = self.study.evaluation
        if "fd_dino" in evaluation.extra_metrics:
            return self.place.setup.digests.of_weights(evaluation.dino_weights)
        return super().data_digest()


class Evaluate(StageDeclaration, stage="evaluate"):
    def settings(self) -> Slice:
        return scoring_settings(self.place)

    def unnamed_outputs(self) -> dict[str, str]:
        return {"replayed": "replayed.parquet"} if _decodes_replay(self.place) else {}

    def network_evaluations(self) -> int:
        per_image = self.study.sampler.evaluations
        if self.place.is_in_latents:
            per_image += DECODING_EVALUATIONS
        return slices.classes_so_far(self.place) * self.study.evaluation.samples_per_class * per_image


def scoring_settings(place: Place) -> Slice:
    """Give the settings of a stage that scores a strategy's learner."""
    study = place.study
    learner = place.strategy.learner
    scoring = {
        "strategy": slices.scored_name(place),
        "learner": learner,
        "draw": study.evaluation.draw,
        "measures": measures_of(study.evaluation),
    }
    if _decodes_replay(place):
        scoring["decodes_replay"] = True
    if learner == "diffusion":
        return slices.task_job(place) | scoring | {"sampler": study.sampler}
    return slices.position(place) | scoring | {"trusted": [LEARNER_LOADER]}


def measures_of(evaluation: Evaluation) -> dict[str, Measure]:
    # downstream_accuracy is added below, if at all, with this study's number of steps.
    measures = {name: measure for name, measure in BUILT_IN_MEASURES.items() if name != "downstream_accuracy"}
    measures |= {name: metric.measure for name, metric in evaluation.custom_metrics.items()}
    if evaluation.downstream_steps:
        measures["downstream_accuracy"] = downstream(evaluation.downstream_steps)
    return measures


def _decodes_replay(place: Place) -> bool:
    return place.is_in_latents and place.strategy.replay in ("stored", "generated") and not place.is_last_task
