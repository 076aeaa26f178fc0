"""The `diffreplay` command. Each subcommand imports what it needs, so that `init` and `run` start without torch."""

import argparse
import logging
import os
import shutil
import signal
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

from diffreplay import WORKFLOW_ROOT
from diffreplay.config.learning import Sampler
from diffreplay.config.reference import descriptions
from diffreplay.errors import DiffreplayError, printable

# The exit status of --fail-on-slip. An error's is 1, and argparse's 2.
SLIPPED = 3
SNAKEMAKE_OPTIONS = """All other options go to Snakemake, and `snakemake --help` lists them. The usual ones are:
  --dry-run             show what would run, why, and for about how long
  --cores N             how many to use; by default all
  --profile slurm       run on a cluster
  --forcerun RULE       do a stage again, and what follows from it"""
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


def main() -> None:
    # argparse cannot hand on a list of options untouched.
    if sys.argv[1:2] == ["run"]:
        run(sys.argv[2:])
    arguments = _parser().parse_args()
    logging.getLogger("diffreplay").addHandler(logging.StreamHandler())
    logging.getLogger("diffreplay").setLevel(logging.INFO)
    try:
        arguments.action(arguments)
    except (DiffreplayError, OSError) as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: there is too little memory for that.")


def run(arguments: list[str]) -> None:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    ours, others = _run_parser().parse_known_args(arguments[:end])
    if missing := [file for file in ours.configfile if not Path(file).exists()]:
        sys.exit(f"Error: there is no config file {printable(', '.join(missing))}")
    # Given twice, these would lose their first values to Snakemake.
    for name in ("configfile", "config"):
        others += [f"--{name}", *values] if (values := getattr(ours, name)) else []
    # On one machine Snakemake insists on --cores. It takes the last that it is given, and a profile has its own.
    has_profile = any(argument.startswith(("--profile", "--executor")) for argument in others)
    cores = [] if has_profile or "SNAKEMAKE_PROFILE" in os.environ else ["--cores", "all"]
    snakemake = [sys.executable, "-P", "-m", "snakemake", *cores, "--snakefile", str(WORKFLOW_ROOT / "Snakefile")]
    os.execv(sys.executable, [*snakemake, *others, *arguments[end:]])


def check(arguments: argparse.Namespace) -> None:
    from diffreplay.check import survey_data, survey_lesson
    from diffreplay.data.grids import contact_sheet
    from diffreplay.export.images import save_picture

    if arguments.lesson and not arguments.pictures:
        raise DiffreplayError("--lesson needs the folder of pictures.")
    survey = (survey_lesson if arguments.lesson else survey_data)(arguments.pictures, arguments.config)
    print(survey, *(f"Warning: {printable(text)}" for text in survey.warnings), sep="\n")
    save_picture(arguments.out, contact_sheet(survey.examples))
    print(f"{arguments.out} shows some of each class as the model will see them. It holds real pictures.")


def init(arguments: argparse.Namespace) -> None:
    folder: Path = arguments.folder
    files = [
        WORKFLOW_ROOT / "config.yaml",
        *WORKFLOW_ROOT.glob("workflow/presets/*.yaml"),
        *WORKFLOW_ROOT.glob("workflow/studies/*.yaml"),
        *WORKFLOW_ROOT.glob("slurm/*"),
        *WORKFLOW_ROOT.glob("profiles/default/*"),
    ]
    copies = {file: folder / file.relative_to(WORKFLOW_ROOT) for file in files}
    copies[WORKFLOW_ROOT / "workflow/study.smk"] = folder / "Snakefile"
    if taken := [str(copy) for copy in copies.values() if copy.exists()]:
        raise DiffreplayError(f"Nothing was written, because these exist already: {', '.join(taken)}")
    for file, copy in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    print(f"Started a study in {folder}. There, edit config.yaml and type: diffreplay run")


def learn(arguments: argparse.Namespace) -> None:
    from diffreplay.learn.teaching import learn

    # So that a polite kill, like Ctrl-C, saves the training and removes the working copy of the pictures.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = {name: getattr(arguments, name) for name in ("start", "strategy", "minutes", "config")}
    try:
        lesson = learn(arguments.pictures, arguments.out, **options)
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from here.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    print(lesson, f"The model is {arguments.out}, and its report {arguments.out / 'report.html'}", sep="\n")
    if arguments.fail_on_slip and lesson.slipped:
        sys.exit(SLIPPED)


def scrub(arguments: argparse.Namespace) -> None:
    from diffreplay.report.run import Run
    from diffreplay.report.scrubbing import remove_real_images

    removed = remove_real_images(Run(arguments.run))
    print(f"Removed {len(removed)} files from {arguments.run}, and the real images from its report.")
    print("The source of the data, downloads/, check.png and any copies of the report are untouched.")


def sample(arguments: argparse.Namespace) -> None:
    from diffreplay.api import load
    from diffreplay.export.images import check_destination, save_samples

    check_destination(arguments.out)
    options = {name: getattr(arguments, name) for name in ("classes", "seed", "finish", *Sampler.model_fields)}
    model = load(arguments.checkpoint, device=arguments.device, trust_code=arguments.trust_code)
    images = model.sample(arguments.per_class, **options)
    save_samples(arguments.out, images, arguments.per_class)
    print(f"Wrote {len(images)} images to {arguments.out}, of: {printable(', '.join(images.names.values()))}")


def export(arguments: argparse.Namespace) -> None:
    from diffreplay.export.model import export_model

    export_model(arguments.checkpoint, arguments.folder)
    print(f"Exported to {arguments.folder}; its README.md shows how to sample")


def compare(arguments: argparse.Namespace) -> None:
    from diffreplay.report.comparison import Comparison
    from diffreplay.report.page import write_comparison
    from diffreplay.report.run import Run

    folder: Path = arguments.out
    if (folder / "metrics.parquet").exists():
        raise DiffreplayError(f"{folder} holds a run, whose report would be lost. Give --out another folder.")
    comparison = Comparison([Run(each) for each in arguments.runs])
    write_comparison(comparison, folder / "report.html", folder / "paper")
    for warning in comparison.warnings():
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"The report is {folder / 'report.html'}")


def _run_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "diffreplay run",
        description="Run the study of this folder's config.yaml. Finished work is not done again.",
        epilog=SNAKEMAKE_OPTIONS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--configfile", "--configfiles", metavar="FILE", help="laid over config.yaml, later ones last", **_SEVERAL
    )
    parser.add_argument("--config", "-C", metavar="KEY=VALUE", help="such as run=mine 'train={steps: 800}'", **_SEVERAL)
    return parser


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="diffreplay", description="Continual learning for image diffusion models.")
    parser.add_argument("--version", action="version", version=version("diffreplay"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("learn", help="teach a model the classes in a folder of pictures")
    command.add_argument("pictures", type=Path, help="a folder with a subfolder for each class")
    command.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="the new model folder")
    command.add_argument(
        "--from", dest="start", type=Path, metavar="FOLDER", help="the model to go on from; not changed"
    )
    command.add_argument("--strategy", metavar="NAME", help="default: that of --from, or else faithful_replay")
    command.add_argument("--minutes", type=float, metavar="N", help="about how long the lesson may take")
    command.add_argument("--configfile", dest="config", metavar="FILE", help="settings, as for a study", **_SEVERAL)
    command.add_argument("--fail-on-slip", action="store_true", help=f"exit with {SLIPPED} if a class has slipped")
    command.set_defaults(action=learn)

    command = commands.add_parser("check", help="show how the data is understood, without training")
    command.add_argument("pictures", type=Path, nargs="?", help="a folder; by default the data of the config")
    command.add_argument(
        "--configfile", dest="config", metavar="FILE", help="laid over config.yaml, as for a run", **_SEVERAL
    )
    command.add_argument("--out", type=Path, default=Path("check.png"), help="the contact sheet; default: %(default)s")
    command.add_argument(
        "--lesson", action="store_true", help="as a first `diffreplay learn` reads it, holding none out"
    )
    command.set_defaults(action=check)

    command = commands.add_parser("init", help="start a study in a folder")
    command.add_argument("folder", type=Path)
    command.set_defaults(action=init)

    commands.add_parser("run", help="run the study in this folder")

    command = commands.add_parser("sample", help="draw images from a checkpoint")
    command.add_argument("checkpoint", type=Path)
    command.add_argument("--out", type=Path, required=True, help="a picture such as grid.png, a .parquet, or a folder")
    command.add_argument("--per-class", type=int, default=8, metavar="N", help="default: 8")
    command.add_argument("--classes", nargs="+", metavar="NAME", help="default: all")
    command.add_argument("--seed", type=int, default=0)
    for name, text in descriptions(Sampler).items():
        command.add_argument(f"--{name}", type=type(getattr(Sampler(), name)), help=f"{text} Default: the model's")
    command.add_argument("--finish", metavar="MODEL", help="redraw fine detail by one such as google/ddpm-cifar10-32")
    command.add_argument("--device", default="auto", help="auto, cpu, cuda or mps")
    command.add_argument("--trust-code", action="store_true", help="run the Python files that the checkpoint names")
    command.set_defaults(action=sample)

    command = commands.add_parser("export", help="write a checkpoint as diffusers' folders, with a model card")
    command.add_argument("checkpoint", type=Path)
    command.add_argument("folder", type=Path)
    command.set_defaults(action=export)

    command = commands.add_parser("compare", help="write one report over several finished runs")
    command.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="a folder such as results/default")
    command.add_argument("--out", type=Path, default=Path("results/comparison"), help="default: %(default)s")
    command.set_defaults(action=compare)

    command = commands.add_parser("scrub", help="delete every real image from a finished run and its report")
    command.add_argument("run", type=Path, metavar="RUN", help="a folder such as results/default")
    command.set_defaults(action=scrub)
    return parser
