"""The page's tables as CSV and LaTeX, and its plots as PDF."""

import pandas as pd
import vl_convert

from diffreplay.report.cells import Table
from diffreplay.report.charts import Chart

_SYMBOLS = {"±": "pm", "÷": "div", "↑": "uparrow", "↓": "downarrow", "λ": "lambda", "π": "pi", "Δ": "Delta"}
_LATEX = str.maketrans({symbol: f"$\\{name}$" for symbol, name in _SYMBOLS.items()} | {"\xa0": "~", "—": "---"})


class Paper:
    """The page hands over what it shows, so the two cannot differ."""

    def __init__(self) -> None:
        self._tables: dict[str, Table] = {}
        self._figures: dict[str, Chart] = {}

    def table(self, name: str, table: Table) -> Table:
        self._tables[name] = table
        return table

    def figure(self, name: str, figure: Chart) -> Chart:
        self._figures[name] = figure
        return figure

    def files(self) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        for name, table in self._tables.items():
            files |= {f"{name}.csv": as_csv(table).encode(), f"{name}.tex": as_latex(table).encode()}
        for name, figure in self._figures.items():
            # Only the page can keep labels apart, and a file has a legend in their place.
            figure = figure | {"layer": [layer for layer in figure["layer"] if "text" not in layer["encoding"]]}
            files[f"{name}.pdf"] = vl_convert.vegalite_to_pdf(figure, allowed_base_urls=[])
        return files


def as_csv(table: Table) -> str:
    """Unrounded, with each standard deviation, end of an interval and verdict in a column of its own."""
    columns: dict[str, list[object]] = {}
    for title, cells in zip(table.columns, zip(*table.rows.values(), strict=True), strict=True):
        title = title.translate(str.maketrans("", "", "↑↓\xa0")).replace("÷", "/")
        columns[title] = [cell.text.strip("—") if cell.mean is None else cell.mean for cell in cells]
        if any(cell.spread is not None for cell in cells):
            columns[f"{title} std"] = [cell.spread for cell in cells]
        if any(cell.interval for cell in cells):
            for place, end in enumerate(("low", "high")):
                columns[f"{title} {end}"] = [cell.interval and cell.interval[place] for cell in cells]
        if any(cell.note for cell in cells):
            columns[f"{title} verdict"] = [cell.note for cell in cells]
    frame = pd.DataFrame(columns, list(table.rows)).rename(index=inert, columns=inert)
    return frame.to_csv(index_label="name")


def inert(name: str) -> str:
    """A spreadsheet would run a class that is named like a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def as_latex(table: Table) -> str:
    """Needs the booktabs package."""
    cells = [[f"{cell.text} {cell.note}".strip() for cell in row] for row in table.rows.values()]
    texts = pd.DataFrame(cells, list(table.rows), table.columns)
    return texts.to_latex(escape=True, column_format="l" + "r" * len(table.columns)).translate(_LATEX)
