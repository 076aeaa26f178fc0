"""`diffreplay classify`, which recognises pictures with a model folder."""

import argparse
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from diffreplay.cli.options import Subparsers, add_device, add_force
from diffreplay.core.errors import DiffreplayError, printable
from diffreplay.storage.model_folder import require_manifest
from diffreplay.storage.outputs import note_outputs, require_replaceable

if TYPE_CHECKING:
    from diffreplay.classify.answers import Answers, Row
    from diffreplay.classify.files import NamedFile


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("classify", help="name the class of each picture")
    parser.set_defaults(perform=perform)
    parser.add_argument("folder", type=Path, help="a model folder")
    parser.add_argument(
        "pictures",
        nargs="+",
        help="files or folders, or - for names on standard input; class folders also give the accuracy",
    )
    parser.add_argument("--out", type=Path, metavar="TABLE.csv", help="default: print each answer")
    parser.add_argument("--top", type=int, default=1, metavar="K", help="give the K likeliest classes")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each picture as it is done")
    add_device(parser)
    add_force(parser)


def perform(arguments: argparse.Namespace) -> None:
    # All that can be refused is refused before torch is imported, which takes seconds.
    out: Path | None = arguments.out
    if arguments.top < 1:
        raise DiffreplayError("--top must be 1 or more.")
    if out:
        if out.suffix.lower() != ".csv":
            raise DiffreplayError(f"{out} must end in .csv.")
        require_replaceable("classify", [out], arguments.force)
    require_manifest(arguments.folder.expanduser())
    answers = _classify(_files(arguments.pictures), arguments)

    for_people = sys.stdout if out and not arguments.json else sys.stderr
    if out:
        # A file may have appeared there since the first look.
        require_replaceable("classify", [out], arguments.force)
        answers.save(out)
        note_outputs("classify", [out])
    print(answers, file=for_people)
    if out:
        print(f"The answers are in {out}", file=for_people)


def _files(names: list[str]) -> Iterable["NamedFile"]:
    from diffreplay.classify.files import files_in_lines, picture_files

    if "-" not in names:
        return picture_files(names)
    if len(names) > 1:
        raise DiffreplayError("With -, all names come from standard input. Give no others.")
    return files_in_lines(sys.stdin.buffer)


def _classify(files: Iterable["NamedFile"], arguments: argparse.Namespace) -> "Answers":
    from diffreplay.classify.answers import Answers
    from diffreplay.classify.classifier import Classifier
    from diffreplay.classify.pictures import rows_for
    from diffreplay.core.progress import Progress

    progress = Progress("picture", len(files)) if arguments.out and isinstance(files, list) else None
    rows = []
    for row in rows_for(Classifier(arguments.folder, device=arguments.device), files, arguments.top):
        rows.append(row)
        if arguments.json or not arguments.out:
            print(json.dumps(row.as_json()) if arguments.json else _as_line(row), flush=True)
        if progress:
            progress.report(len(rows))
    return Answers.of(rows)


def _as_line(row: "Row") -> str:
    return "\t".join("" if cell is None else printable(str(cell)) for cell in row.cells().values())
