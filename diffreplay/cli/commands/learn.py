"""`diffreplay learn`, which gives a model one lesson."""

import argparse
from pathlib import Path

from diffreplay.cli import new_model
from diffreplay.cli.options import Subparsers, add_configfile, add_pretrained


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("learn", help="teach a model the classes in a folder of pictures")
    parser.set_defaults(perform=perform, when_stopped="Stopped. The same command goes on from here.")
    parser.add_argument("pictures", type=Path, help="a folder with a subfolder for each class")
    new_model.add_options(parser)
    parser.add_argument(
        "--from",
        dest="start",
        type=Path,
        metavar="FOLDER",
        help="the model or LoRA to go on from; not changed",
    )
    add_pretrained(parser)
    parser.add_argument("--strategy", metavar="NAME", help="default: that of --from, or else experts")
    parser.add_argument("--minutes", type=float, metavar="N", help="about how long the lesson may take")
    parser.add_argument(
        "--size",
        metavar="WIDTHxHEIGHT",
        help="of a new model's pictures, such as 96x128; default: the shape that most of them have",
    )
    add_configfile(parser, help="settings, as for a study")
    parser.add_argument("--threads", type=int, metavar="N", help="default: OMP_NUM_THREADS, or the cores, up to 8")
    parser.add_argument("--classify-only", action="store_true", help="learn to recognise the classes, not to draw them")
    parser.add_argument("--allow-copies", action="store_true", help="write a model that draws near copies of pictures")
    parser.add_argument("--force", action="store_true", help="delete the saved training of another lesson for --out")


def perform(arguments: argparse.Namespace) -> None:
    from diffreplay.lessons.teaching import learn

    lesson = learn(
        arguments.pictures,
        arguments.out,
        start=arguments.start,
        pretrained=arguments.pretrained,
        strategy=arguments.strategy,
        minutes=arguments.minutes,
        size=arguments.size,
        config=arguments.config,
        threads=arguments.threads,
        classify_only=arguments.classify_only,
        allow_copies=arguments.allow_copies,
        force=arguments.force,
    )
    new_model.conclude(lesson, arguments)
