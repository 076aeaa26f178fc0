"""A model folder's classifier as one ONNX file, which runs without torch and without diffreplay."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import Dim

from diffreplay.classify.classifier import Classifier
from diffreplay.core.errors import DiffreplayError
from diffreplay.core.files import atomic
from diffreplay.data.decoding import LEAST_OVERSAMPLING
from diffreplay.evaluation.fixed_features import FixedFeatures
from diffreplay.export.cards import render_card
from diffreplay.storage.model_folder import FEATURES


class _Graph(nn.Module):
    """From one resized picture, as bytes of [height, width, channels], to each class's chance."""

    def __init__(self, features: FixedFeatures, classifier: Classifier) -> None:
        super().__init__()
        self.features = features.for_export()
        discriminant = classifier.discriminant
        self.head = nn.Linear(*discriminant.weights.shape)
        self.head.weight.data = torch.from_numpy(discriminant.weights.T / classifier.temperature).float()
        # Only the differences count. Without their common part, they keep more digits in fp32.
        biases = discriminant.biases - discriminant.biases.mean()
        self.head.bias.data = torch.from_numpy(biases / classifier.temperature).float()

    def forward(self, picture: Tensor) -> Tensor:
        images = picture.permute(2, 0, 1)[None].float() / 127.5 - 1
        return self.head(self.features(images))[0].softmax(0)


def export_classifier(folder: Path, out: Path) -> str:
    """Write the file, and return its README. Its metadata has the classes, how to resize a picture, and that README."""
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise DiffreplayError("Exporting a classifier needs an extra: pip install 'diffreplay[onnx]'")
    classifier = Classifier(folder, device="cpu")
    view = classifier.view
    if view.step == 1 or view.source.fit == "pad":
        raise DiffreplayError(
            f"{folder} sees pictures in an earlier way, which one file cannot hold. Teach a new model."
        )

    graph = _Graph(FixedFeatures(folder / FEATURES, torch.device("cpu")), classifier).eval()
    example = torch.zeros(9 * view.step, 13 * view.step, view.square.channels, dtype=torch.uint8)
    free_sides = {"picture": {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}}
    # The exporter warns of its own internals.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            graph, (example,), dynamic_shapes=free_sides, output_names=["chances"], verbose=False
        )
    assert program
    for node in program.model.graph:
        # These hold the paths of this machine's source files.
        node.metadata_props.clear()
    readme = render_card("classifier_card.md.jinja", file=out.name, least_decoded=LEAST_OVERSAMPLING * view.square.side)
    program.model.metadata_props.update(
        classes=json.dumps(classifier.classes),
        view=json.dumps({"side": view.square.side, "step": view.step, "whole": view.is_whole}),
        mode="L" if view.square.channels == 1 else "RGB",
        background=view.source.background,
        readme=readme,
    )
    with atomic(out) as partial:
        partial.write_bytes(program.model_proto.SerializeToString())
    return readme
