"""What all subcommands share: parsing, logging, signals, and errors as plain sentences."""

import argparse
import logging
import os
import re
import signal
import sys
from importlib.metadata import version

from diffreplay.cli.commands import COMMANDS, run
from diffreplay.core.errors import DiffreplayError
from diffreplay.pipeline.run.forkserver import SLEEPING_THREADS


def main() -> None:
    # `run` hands its options to Snakemake untouched, which argparse cannot do.
    if sys.argv[1:2] == ["run"]:
        run.become_snakemake(sys.argv[2:])
    arguments = _parser().parse_args()
    _prepare_process()
    try:
        arguments.perform(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has had enough, as `head` has. Python would complain again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except (DiffreplayError, OSError) as error:
        sys.exit(f"Error: {error}{_how_to_set(error, arguments)}")
    except MemoryError:
        sys.exit("Error: there is too little memory for that.")
    except KeyboardInterrupt:
        print(arguments.when_stopped, file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="diffreplay", description="Continual learning for image diffusion models.")
    parser.add_argument("--version", action="version", version=version("diffreplay"))
    parser.set_defaults(when_stopped="Stopped.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for command in COMMANDS:
        command.register(subparsers)
    return parser


def _prepare_process() -> None:
    for name, value in SLEEPING_THREADS.items():
        os.environ.setdefault(name, value)

    logger = logging.getLogger("diffreplay")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)

    # A polite kill or a closed terminal must save and clean up, as Ctrl-C does.
    for number in (signal.SIGTERM, signal.SIGHUP):
        # Whoever has set a signal to be ignored, as nohup does, wants the command to go on.
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def _how_to_set(error: Exception, arguments: argparse.Namespace) -> str:
    """Tell someone who has given no config where the setting that an error names would go."""
    takes_a_config_but_has_none = getattr(arguments, "config", None) == []
    if takes_a_config_but_has_none and re.search(r"[Ss]et data[.:]", str(error)):
        return "\nA setting goes into a YAML file, as in data: {labels: table.csv}. Name that file after --configfile."
    return ""
