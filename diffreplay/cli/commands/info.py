"""`diffreplay info`, which says what a model folder holds."""

import argparse
import json
from pathlib import Path

from diffreplay.cli.options import Subparsers


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("info", help="list a model folder's classes, lessons and files")
    parser.set_defaults(perform=perform)
    parser.add_argument("folder", type=Path, help="a model folder")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def perform(arguments: argparse.Namespace) -> None:
    from diffreplay.lessons.facts import facts_in_words, facts_of

    folder = arguments.folder.expanduser()
    print(json.dumps(facts_of(folder)) if arguments.json else facts_in_words(folder))
