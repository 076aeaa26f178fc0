"""The stages that read the data and fetch pretrained weights."""

from pathlib import Path

from diffreplay.config.network import Model
from diffreplay.core.fingerprint import digest
from diffreplay.pipeline.plan.stages.declaration import Slice, StageDeclaration


class ReadsSources(StageDeclaration):
    """A stage that opens the user's own files of pictures."""

    def data_digest(self) -> str:
        digests = self.place.setup.digests
        max_file_bytes = self.study.data.limits.max_file_bytes
        return digest(digests.of_task(task, max_file_bytes) for task in self.place.own_tasks)


class CheckData(ReadsSources, stage="check_data"):
    lesson_message = "Reading the pictures"
    opens_lesson = True

    def settings(self) -> Slice:
        data = self.study.data
        return {
            "tasks": self.place.tasks,
            "shape": data.shape,
            "split": data.split,
            "limits": data.limits,
            "reference_split": self.study.evaluation.split,
        }


class PrepareData(ReadsSources, stage="prepare_data"):
    holds_pictures = True

    def settings(self) -> Slice:
        (task,) = self.place.own_tasks
        return {"task": task, "shape": self.study.data.shape, "split": self.study.data.split}


class EncodeImages(StageDeclaration, stage="encode_images"):
    uncounted_work = "Encoding each picture once"
    lesson_message = "Encoding the pictures"
    holds_pictures = True

    def settings(self) -> Slice:
        return {"compute": self.study.compute}

    def is_shared(self) -> bool:
        return _has_common_autoencoder(self)


class Fetches(StageDeclaration):
    """A stage that copies pretrained weights into the run."""

    opens_lesson = True

    def weights(self) -> str | None:
        """Give the hub id or the folder that the config names."""
        raise NotImplementedError

    def data_digest(self) -> str:
        return self.place.setup.digests.of_weights(self.weights())


class FetchModel(Fetches, stage="fetch_model"):
    def weights(self) -> str | None:
        return self.study.model.pretrained

    def settings(self) -> Slice:
        model = self.study.model.model_dump(include={"pretrained", "lora", "lora_rank", "max_classes"})
        return {"model": model, "shape": self.study.data.shape}

    def data_digest(self) -> str:
        lora = self.study.model.lora
        of_lora = [self.place.setup.digests.of_files([("lora", Path(lora).expanduser())], None)] if lora else []
        return "".join([super().data_digest(), *of_lora])

    def is_shared(self) -> bool:
        return self.is_common_work()


class FetchAutoencoder(Fetches, stage="fetch_autoencoder"):
    def weights(self) -> str | None:
        return _autoencoder_of(self.study.model)

    def settings(self) -> Slice:
        is_of_a_pipeline = self.place.is_text_to_image
        return {"autoencoder": self.weights(), "of_a_pipeline": is_of_a_pipeline, "shape": self.study.data.shape}

    def is_shared(self) -> bool:
        return _has_common_autoencoder(self)


class FetchJudge(Fetches, stage="fetch_judge"):
    def weights(self) -> str | None:
        return self.study.judge.weights

    def settings(self) -> Slice:
        judge = self.study.judge
        # Beside a small judge, only the classifier on frozen features needs one, and ResNet-18 is the quicker.
        network = judge.pretrained_network if judge.is_pretrained(self.study.data.shape) else "resnet18"
        return {"network": network, "weights": self.weights()}


class FetchEncoder(Fetches, stage="fetch_encoder"):
    def weights(self) -> str | None:
        return self.study.encoder.weights

    def settings(self) -> Slice:
        return dict(self.study.encoder)


def _has_common_autoencoder(job: StageDeclaration) -> bool:
    return _autoencoder_of(job.study.model) == _autoencoder_of(job.place.setup.study.model)


def _autoencoder_of(model: Model) -> str | None:
    """Name the autoencoder of a model that learns in latents. A text-to-image pipeline has its own."""
    return model.autoencoder or model.pretrained
