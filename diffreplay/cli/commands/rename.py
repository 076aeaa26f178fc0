"""`diffreplay rename`, which gives a model's class another name."""

import argparse
from pathlib import Path

from diffreplay.cli import new_model
from diffreplay.cli.options import Subparsers


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("rename", help="give a model's class another name, or merge it into another class")
    parser.set_defaults(perform=perform)
    parser.add_argument("folder", type=Path, help="a model folder; not changed")
    parser.add_argument("old")
    parser.add_argument("new", help="a new name, or that of the class to merge it into")
    new_model.add_options(parser)


def perform(arguments: argparse.Namespace) -> None:
    from diffreplay.lessons.renaming import rename

    lesson = rename(arguments.folder, arguments.old, arguments.new, arguments.out)
    new_model.conclude(lesson, arguments)
