"""`diffreplay forget`, which takes classes out of a model."""

import argparse
import sys
from pathlib import Path

from diffreplay.cli import new_model
from diffreplay.cli.options import Subparsers, add_device
from diffreplay.storage.model_folder import require_manifest


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "forget", help="teach a model not to draw some classes, and delete what describes them"
    )
    parser.set_defaults(perform=perform)
    parser.add_argument("folder", type=Path, help="a model folder; not changed")
    parser.add_argument("classes", nargs="+", metavar="CLASS")
    add_device(parser)
    new_model.add_options(parser)


def perform(arguments: argparse.Namespace) -> None:
    from diffreplay.lessons.editing import known_among
    from diffreplay.lessons.lesson import Lesson

    # A mistake is refused before torch is imported, which takes seconds.
    require_manifest(arguments.folder.expanduser())
    known_among(Lesson(arguments.folder.expanduser()).classes, arguments.classes)
    from diffreplay.lessons.forgetting import forget

    lesson = forget(arguments.folder, arguments.classes, arguments.out, device=arguments.device)
    new_model.conclude(lesson, arguments)
    print(f"{arguments.folder} and all earlier models still know the class. Delete them.", file=sys.stderr)
