"""How a strategy is drawn. That follows from its name alone, so it is the same in every report."""

import colorsys
import zlib
from typing import NamedTuple

from diffreplay.config.strategies import BUILT_IN

# All stand out on white and on near-black. The first six are Okabe and Ito's, for colour-blind readers.
_COLOURS = (
    *("#d55e00", "#009e73", "#e69f00", "#56b4e9", "#cc79a7", "#1f83c9", "#8f6be0", "#a5764c"),
    *("#e6447d", "#8aa61c", "#17b3b3", "#c455d6", "#7a8cc4", "#f2806b"),
)
_FIRST = ("finetune", "experience_replay", "generative_replay", "distillation", "cl_rl_ts", "faithful_replay", "joint")
_ORDER = list(dict.fromkeys([*_FIRST, *BUILT_IN]))
# Vega's names, and a character like each.
_SHAPES = {"circle": "●", "square": "■", "triangle-up": "▲", "diamond": "◆", "triangle-down": "▼"}
_DASHES = ([1, 0], [6, 3], [8, 3, 2, 3])


class Style(NamedTuple):
    colour: str
    shape: str
    dash: list[int]

    @property
    def glyph(self) -> str:
        return _SHAPES.get(self.shape, "┄")


def style_of(name: str) -> Style:
    """In a comparison, 'finetune (run)' has finetune's colour, and the run's shape and dashes."""
    if name == "real":
        return Style("#888888", "stroke", [2, 3])
    strategy, _, run = name.partition(" (")
    if strategy in _ORDER:
        number = _ORDER.index(strategy)
        colour, dash = _COLOURS[number % len(_COLOURS)], 0
    else:
        number = zlib.crc32(strategy.encode())
        colour = "#" + "".join(f"{round(255 * part):02x}" for part in colorsys.hls_to_rgb(number % 360 / 360, 0.5, 0.6))
        dash = 1
    if run:
        number = dash = zlib.crc32(run.encode())
    return Style(colour, list(_SHAPES)[number % len(_SHAPES)], _DASHES[dash % len(_DASHES)])
