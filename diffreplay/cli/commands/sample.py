"""`diffreplay sample`, which draws images from a checkpoint."""

import argparse
from pathlib import Path

from diffreplay.cli.options import Subparsers, add_device, add_force, require_existing
from diffreplay.config.reference import descriptions
from diffreplay.config.sampler import Sampler
from diffreplay.core.errors import printable
from diffreplay.storage.outputs import note_outputs, require_replaceable


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("sample", help="draw images from a checkpoint")
    parser.set_defaults(perform=perform)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a picture such as grid.png, a .parquet, or a folder")
    parser.add_argument("--per-class", type=int, default=8, metavar="N", help="default: 8")
    parser.add_argument("--classes", nargs="+", metavar="NAME", help="default: all")
    parser.add_argument("--prompt", metavar="TEXT", help="for Stable Diffusion, in place of the class's own")
    parser.add_argument("--seed", type=int, default=0)
    # Each setting of the sampler is an option.
    for name, description in descriptions(Sampler).items():
        default = getattr(Sampler(), name)
        parser.add_argument(f"--{name}", type=type(default), help=f"{description} Default: the model's")
    parser.add_argument("--finish", metavar="MODEL", help="redraw fine detail by one such as google/ddpm-cifar10-32")
    add_device(parser)
    parser.add_argument("--trust-code", action="store_true", help="run the Python files that the checkpoint names")
    add_force(parser)


def perform(arguments: argparse.Namespace) -> None:
    require_existing(arguments.checkpoint)
    from diffreplay.api import load
    from diffreplay.export.images import check_destination, save_samples

    out: Path = arguments.out
    check_destination(out)
    _require_replaceable_if_a_file(out, arguments.force)

    model = load(arguments.checkpoint, device=arguments.device, trust_code=arguments.trust_code)
    sampler = {name: getattr(arguments, name) for name in Sampler.model_fields}
    images = model.sample(
        arguments.per_class,
        classes=arguments.classes,
        prompt=arguments.prompt,
        seed=arguments.seed,
        finish=arguments.finish,
        **sampler,
    )

    # A file may have appeared there since the first look.
    _require_replaceable_if_a_file(out, arguments.force)
    save_samples(out, images, arguments.per_class)
    note_outputs("sample", [out])
    print(f"Wrote {len(images)} images to {out}, of: {printable(', '.join(images.names.values()))}")


def _require_replaceable_if_a_file(out: Path, force: bool) -> None:
    if out.is_file():
        require_replaceable("sample", [out], force)
