"""The colour, shape and dashes by which a page tells its strategies apart."""

from typing import NamedTuple

from diffreplay.report.charts import BY_LINE, Chart
from diffreplay.report.names import FLOOR, in_words

# All stand out on white and on near-black. The first six are Okabe and Ito's, for colour-blind readers.
_OKABE_AND_ITO = ("#d55e00", "#009e73", "#e69f00", "#56b4e9", "#cc79a7", "#1f83c9")
_COLOURS = (*_OKABE_AND_ITO, "#a5764c", "#8f6be0", "#e6447d", "#8aa61c", "#17b3b3", "#c455d6", "#7a8cc4", "#f2806b")
# Vega's names, and a character like each.
_SHAPES = (("circle", "●"), ("square", "■"), ("triangle-up", "▲"), ("diamond", "◆"), ("triangle-down", "▼"))
_DASHES = ([1, 0], [6, 3], [8, 3, 2, 3])
# These get the first styles, so that they look the same in every report.
_MAIN_STRATEGIES = (
    "finetune",
    "experience_replay",
    "generative_replay",
    "experts",
    "cl_rl_ts",
    "matched_replay",
    "joint",
)
# A lesson's plot draws the classes that have not slipped under the second name.
_GREY_NAMES = (FLOOR, "all others")


class Style(NamedTuple):
    """The look of one line. Its fields are named as Vega-Lite's channels are, and `glyph` stands for it in text."""

    color: str
    shape: str
    glyph: str
    strokeDash: list[int]


_GREY = Style("#888888", "stroke", "┄", [2, 3])


class Styles:
    """The styles of one page, given out in the order of asking. No two of up to 70 names look alike."""

    def __init__(self) -> None:
        self._numbers = {name: number for number, name in enumerate(_MAIN_STRATEGIES)}

    def __getitem__(self, name: str) -> Style:
        if name in _GREY_NAMES:
            return _GREY
        # Some plots name a point of a sweep in words.
        number = self._numbers.setdefault(in_words(name), len(self._numbers))
        rounds_of_colours, colour = divmod(number, len(_COLOURS))
        shape, glyph = _SHAPES[number % len(_SHAPES)]
        return Style(_COLOURS[colour], shape, glyph, _DASHES[rounds_of_colours % len(_DASHES)])

    def apply_to(self, chart: Chart) -> Chart:
        """Give the chart's lines their styles, in place, and return it."""
        names = list(dict.fromkeys(row["line"] for row in chart["data"]["values"]))
        for layer in [chart, *chart["layer"]]:
            encoding = layer["encoding"]
            for channel in encoding:
                if encoding[channel] == BY_LINE:
                    looks = [getattr(self[name], channel) for name in names]
                    encoding[channel] = BY_LINE | {"scale": {"domain": names, "range": looks}}
        return chart
