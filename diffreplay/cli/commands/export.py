"""`diffreplay export`, which writes a model that other tools can load."""

import argparse
from pathlib import Path

from diffreplay.cli.options import Subparsers, add_force, require_existing
from diffreplay.core.errors import DiffreplayError
from diffreplay.core.files import write_text
from diffreplay.storage.model_folder import require_manifest
from diffreplay.storage.outputs import note_outputs, require_replaceable


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("export", help="write a model as a diffusers pipeline, as LoRA files, or as ONNX")
    parser.set_defaults(perform=perform)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("out", type=Path, help="a new folder, or with --classifier an .onnx file")
    parser.add_argument("--classifier", action="store_true", help="export a model folder's classifier alone")
    add_force(parser)


def perform(arguments: argparse.Namespace) -> None:
    if arguments.classifier:
        _export_classifier(arguments.checkpoint.expanduser(), arguments.out, arguments.force)
        return
    if arguments.out.suffix.lower() == ".onnx":
        raise DiffreplayError("Only the classifier can be an .onnx file. Add --classifier.")
    require_existing(arguments.checkpoint)
    from diffreplay.export.model import export_model

    export_model(arguments.checkpoint, arguments.out)
    print(f"Exported to {arguments.out}; its README.md shows how to sample")


def _export_classifier(folder: Path, out: Path, force: bool) -> None:
    if out.suffix.lower() != ".onnx":
        raise DiffreplayError(f"{out} must end in .onnx.")
    readme = out.with_suffix(".README.md")
    require_replaceable("export", [out, readme], force)
    require_manifest(folder)
    from diffreplay.export.classifier import export_classifier

    instructions = export_classifier(folder, out)
    write_text(readme, instructions)
    note_outputs("export", [out, readme])
    print(f"Exported to {out}, which stands alone; {readme} shows how to run it")
