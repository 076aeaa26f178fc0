"""`diffreplay check`, which shows how the data of a study or a lesson is understood."""

import argparse
from pathlib import Path

from diffreplay.cli.options import Subparsers, add_configfile, add_force, add_pretrained
from diffreplay.core.errors import DiffreplayError, printable
from diffreplay.storage.outputs import note_outputs, require_replaceable


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("check", help="show how the data is understood, without training")
    parser.set_defaults(perform=perform)
    parser.add_argument("pictures", type=Path, nargs="?", help="a folder; by default the data of the config")
    add_configfile(parser, help="laid over config.yaml, as for a run")
    parser.add_argument("--out", type=Path, default=Path("check.png"), help="the contact sheet; default: %(default)s")
    parser.add_argument("--size", metavar="WIDTHxHEIGHT", help="in place of data.image_size")
    parser.add_argument("--lesson", action="store_true", help="as `diffreplay learn` reads it, holding none out")
    parser.add_argument("--from", dest="start", type=Path, metavar="FOLDER", help="the model of such a lesson")
    add_pretrained(parser)
    add_force(parser)


def perform(arguments: argparse.Namespace) -> None:
    from diffreplay.cli.survey import survey_lesson, survey_study
    from diffreplay.data.grids import contact_sheet
    from diffreplay.export.images import save_picture

    if arguments.lesson and not arguments.pictures:
        raise DiffreplayError("--lesson needs the folder of pictures.")
    if arguments.start and not arguments.lesson:
        raise DiffreplayError("--from is for a lesson, so it needs --lesson. A study has start_from.")
    require_replaceable("check", [arguments.out], arguments.force)

    configs = list(arguments.config)
    if arguments.size:
        configs.append({"data": {"image_size": arguments.size}})
    if arguments.pretrained:
        configs.append({"model": {"pretrained": arguments.pretrained}})
    if arguments.lesson:
        survey = survey_lesson(arguments.pictures, configs, arguments.start)
    else:
        survey = survey_study(arguments.pictures, configs)
    print(survey)
    for finding in survey.findings:
        print(finding)
    for warning in survey.warnings:
        print(f"Warning: {printable(str(warning))}")

    # A file may have appeared there since the first look.
    require_replaceable("check", [arguments.out], arguments.force)
    save_picture(arguments.out, contact_sheet(survey.examples))
    note_outputs("check", [arguments.out])
    print(f"{arguments.out} shows some of each class as the model will see them. It holds real pictures.")
