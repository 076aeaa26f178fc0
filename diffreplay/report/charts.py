"""Plots, as Vega-Lite specifications. The page draws them, and the same ones become the PDF files."""

import colorsys
import json
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from diffreplay.config.metrics import Metric
from diffreplay.config.strategies import BUILT_IN
from diffreplay.report.scores import Scores

Chart = dict[str, Any]

_INK = "currentColor"
_CONFIG = {
    "background": "transparent",
    "view": {"stroke": None},
    "title": {"color": _INK, "fontSize": 14, "anchor": "start"},
    "axis": {
        **dict.fromkeys(("labelColor", "titleColor", "domainColor", "tickColor", "gridColor"), _INK),
        **{"gridOpacity": 0.12, "domainOpacity": 0.5, "tickOpacity": 0.5},
        **{"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal"},
    },
    "legend": {
        "labelColor": _INK,
        "labelLimit": 0,
        "symbolOpacity": 1,
        "orient": "bottom",
        "direction": "vertical",
        "title": None,
    },
}
WHOLE_NUMBERS = {"format": "d"}


def over_tasks(scores: Scores, metric: str) -> Chart:
    rows = scores.pooled(metric)
    rows = rows[rows["strategy"].isin([*scores.entries, "real"])].rename(columns={"after_task": "x"})
    across = {"title": "scoring point" if scores.is_stream else "after task", "axis": WHOLE_NUMBERS}
    return lines(rows.assign(line=rows["strategy"]), across, scores.catalogue[metric])


def against_cost(scores: Scores, metric: str, cost: str) -> Chart:
    entry, unit = scores.catalogue[metric], scores.catalogue[cost].unit
    rows = _spread(scores.final(metric).groupby("strategy")).reindex([*scores.ranked, "real"]).dropna()
    rows = rows.assign(x=scores.final(cost).groupby("strategy").mean() / unit, line=rows.index).reset_index()
    across = {
        "field": "x",
        "type": "quantitative",
        "title": "minutes of learning",
        "scale": {"padding": 20, "domainMin": 0},
        "axis": {"tickCount": 5},
    }
    if cost == "memory_bytes":
        scale, ticks = (
            {"type": "symlog", "constant": 10, "padding": 20, "nice": False},
            [0, *(10**n for n in range(1, 8))],
        )
        across |= {"title": "KB kept beyond one model (log scale)", "scale": scale, "axis": {"values": ticks}}
    up, is_model = _upward(entry, rows), [{"filter": "datum.line != 'real'"}]
    layers: list[Chart] = [
        {
            "mark": {"type": "rule", "strokeDash": [2, 3]},
            "transform": [{"filter": "datum.line == 'real'"}],
            "encoding": {"y": up},
        },
        {
            "mark": "rule",
            "transform": is_model,
            "encoding": {"x": across, "y": up | {"field": "low"}, "y2": {"field": "high"}},
        },
        _points(rows, {"x": across, "y": up}, size=90) | {"transform": is_model},
        {
            "mark": {"type": "text", "dy": -11, "fontSize": 11},
            "transform": is_model,
            "encoding": {"x": across, "y": up, "text": {"field": "line"}},
        },
    ]
    return _chart(entry.title, rows, layers)


def lines(rows: pd.DataFrame, across: Chart, metric: Metric, marks: Sequence[float] = (), dots: bool = True) -> Chart:
    """The mean of `value` at each `x` of each `line`, shaded from its lowest to its highest.

    A line shows while its `strategy` is picked, or always if it has none. Each `part` of a line is drawn apart.
    """
    keys = [key for key in ("strategy", "line", "part", "x") if key in rows]
    means = _spread(rows.groupby(keys, sort=False, dropna=False)["value"]).reset_index()
    x, y = (
        {"field": "x", "type": "quantitative", "scale": {"zero": False, "nice": False}} | across,
        _upward(metric, means),
    )
    if across.get("axis") is WHOLE_NUMBERS:
        x["axis"] = {"format": "d", "values": [*range(1, int(means["x"].max()) + 1, 1 + int(means["x"].max()) // 12)]}
    place = {"x": x, "y": y, "detail": {"field": "part"}}
    layers: list[Chart] = [
        {"mark": "line", "encoding": place | {"strokeDash": _styled(means, "dash")}},
        {
            "mark": {"type": "area", "opacity": 0.15},
            "encoding": place | {"y": y | {"field": "low"}, "y2": {"field": "high"}},
        },
        _points(means, place, size=45) if dots else _points(means, place, size=20, opacity=0),
    ]
    if len(marks):
        mark = {"type": "rule", "opacity": 0.35}
        encoding = {"x": {"field": "x", "type": "quantitative"}, "color": {"value": _INK}}
        layers.append({"data": {"values": [{"x": float(each)} for each in marks]}, "mark": mark, "encoding": encoding})
    return _chart(metric.title, means, layers)


def plain(title: str) -> Metric:
    """For a figure that is no score."""
    return Metric(title, None, None, "")


def ddpo_epochs(epochs: pd.DataFrame, column: str) -> Chart:
    """Each task's epochs fill the stretch that starts at its number."""
    length = epochs.groupby("strategy")["epoch"].transform("max")
    rows = epochs.assign(line=epochs["strategy"], part=epochs["task"], value=epochs[column])
    rows["x"] = epochs["task"] + 0.9 * (epochs["epoch"] - 1) / length
    across = {"title": "epochs after each task", "axis": WHOLE_NUMBERS}
    return lines(rows, across, plain(column.replace("_", " ").replace("kl", "KL")), dots=False)


def _spread(seeds: "pd.api.typing.SeriesGroupBy") -> pd.DataFrame:
    return seeds.agg(value="mean", low="min", high="max")


def _upward(metric: Metric, rows: pd.DataFrame) -> Chart:
    scale: Chart = {"zero": False}
    title = None
    axis: Chart = {"format": ",.6~g", "tickCount": 6}
    if metric.scale == "log" and (rows["low"] > 0).all():
        title, scale = "log scale", {"type": "log", "nice": False, "padding": 8}
        if rows["high"].max() > 5 * rows["low"].min():
            axis["values"] = [digit * 10.0**power for power in range(-3, 7) for digit in (1, 2, 5)]
            del axis["tickCount"]
    return {"field": "value", "type": "quantitative", "title": title, "scale": scale, "axis": axis}


def _points(rows: pd.DataFrame, place: Chart, **look: float) -> Chart:
    numbers = [{"field": name, "type": "quantitative", "format": ".4~r"} for name in ("value", "low", "high")]
    tooltip = [{"field": "line", "title": "name"}, *numbers]
    mark = {"type": "point", "filled": True, "opacity": 1, **look}
    return {"mark": mark, "encoding": place | {"shape": _styled(rows, "shape"), "tooltip": tooltip}}


def _styled(rows: pd.DataFrame, aspect: str) -> Chart:
    names = list(rows["line"].unique())
    scale = {"domain": names, "range": [getattr(style_of(name), aspect) for name in names]}
    return {"field": "line", "type": "nominal", "scale": scale}


def _chart(title: str, rows: pd.DataFrame, layers: list[Chart]) -> Chart:
    return {
        "title": title,
        "width": 300,
        "height": 210,
        "config": _CONFIG,
        "data": {"values": json.loads(rows.to_json(orient="records", double_precision=8))},
        # The page sets this. In a file for a paper, all are shown.
        "params": [{"name": "hidden", "value": []}],
        "transform": [{"filter": "indexof(hidden, datum.strategy) < 0"}],
        "encoding": {"color": _styled(rows, "colour")},
        "layer": layers,
    }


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
    """It follows from the name alone, so it is the same in every report.

    In a comparison, 'finetune (run)' has finetune's colour, and the run's shape and dashes.
    """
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
