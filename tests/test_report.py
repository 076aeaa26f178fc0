"""Reports made from a stored run, which also shows that runs of format 1 still open."""

import json
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.request import urlopen
from xml.etree import ElementTree

import pandas as pd
import pytest
import yaml
from project import ROOT

from diffreplay.config.base import merged
from diffreplay.errors import DiffreplayError
from diffreplay.report.cells import Cell, Table
from diffreplay.report.comparison import Comparison
from diffreplay.report.embedding import svg_source
from diffreplay.report.page import write_report
from diffreplay.report.paper import as_latex
from diffreplay.report.plotting import groups_of, plot, styles_of
from diffreplay.report.run import Run

STORED = ROOT / "tests/stored/format1/run"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_report(Run(STORED), folder / "report.html", folder / "paper")
    return folder


def variant(folder, provenance=(), **changes):
    shutil.copytree(STORED, folder)
    (folder / "config.yaml").write_text(yaml.safe_dump(merged(Run(STORED).config, changes | {"run": folder.name})))
    (folder / "provenance.json").write_text(json.dumps(Run(STORED).provenance | dict(provenance)))
    return Run(folder)


def test_a_stored_run_still_gives_its_report(written):
    page = (written / "report.html").read_text()
    assert all(text in page for text in ("Mean ± standard deviation", 'id="thesis"', 'id="teachers"', 'id="ddpo"'))


def test_the_papers_table_has_the_stored_scores(written):
    final = pd.read_parquet(STORED / "metrics.parquet").query("metric == 'fd' and after_task == 5 and task.isna()")
    expected = final.query("strategy != 'real'").groupby("strategy")["value"].agg(["mean", "std"]).sort_values("mean")
    table = pd.read_csv(written / "paper/ranking.csv", index_col="name").drop("real")
    assert list(table.index) == list(expected.index)
    assert table[["fd", "fd std"]].to_numpy() == pytest.approx(expected.to_numpy())
    mean, spread = expected.loc["cl_rl_ts"]
    assert rf"cl\_rl\_ts & {mean:.1f} $\pm$ {spread:.1f} &" in (written / "paper/ranking.tex").read_text()
    assert (written / "paper/fd.pdf").read_bytes().startswith(b"%PDF")


def test_text_stays_text_in_latex():
    assert r"a\_b \& 5\% & \$1 \\" in as_latex(Table("", ["x"], {"a_b & 5%": [Cell("$1")]}))


def test_text_stays_text_in_an_embedded_plot():
    label, tags, parser = """it's "#1" <b>&amp; 5%20 $é$ ↓""", [], HTMLParser()
    with plot() as (figure, axes):
        axes.set_title(label)
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, attributes))
    parser.feed(f"<img {svg_source(figure)}>")
    [(tag, [(attribute, url)])] = tags
    assert (tag, attribute) == ("img", "src")
    assert label in ElementTree.parse(urlopen(url)).getroot().itertext()


@pytest.mark.parametrize("count", [1, 7, 8, 14, 18, 40])
def test_no_colour_comes_twice_in_a_plot_and_no_style_twice_in_a_report(count):
    names = [str(number) for number in range(count)]
    styles, groups = styles_of(names), groups_of(names)
    assert [name for group in groups for name in group] == names
    assert all(len({styles[name]["color"] for name in group}) == len(group) for group in groups)
    assert len({(style["color"], style["marker"]) for style in styles.values()}) == count


def test_only_runs_with_the_same_yardstick_are_ranked_together(tmp_path):
    same, longer = variant(tmp_path / "same"), variant(tmp_path / "longer", train={"steps": 999})
    assert Comparison([Run(STORED), same]).warnings() == []
    assert Comparison([same, longer]).warnings() == [
        "The scores of same, longer are comparable, but they differ in train.steps."
    ]
    others = {
        "the judge's weights": variant(tmp_path / "judge", {"judge": "another"}),
        "the images or the tasks": variant(tmp_path / "data", {"data": {"task1": "another"}}),
        "evaluation.samples_per_class": variant(tmp_path / "fewer", evaluation={"samples_per_class": 5}),
    }
    for reason, other in others.items():
        comparison = Comparison([same, other])
        assert len(comparison.groups) == 2 and comparison.warnings()[0].endswith(f"They differ in {reason}.")


def test_the_compare_command(tmp_path):
    runs = [variant(tmp_path / "a"), variant(tmp_path / "b"), variant(tmp_path / "c", {"judge": "another"})]
    command = [Path(sys.executable).with_name("diffreplay"), "compare", *(run.folder for run in runs), "--out"]
    done = subprocess.run([*command, tmp_path / "out"], capture_output=True, text=True, check=True)
    assert "not comparable" in done.stderr and "not comparable" in (tmp_path / "out/report.html").read_text()
    together = pd.read_csv(tmp_path / "out/paper/group1_ranking.csv", index_col="name")["fd"]
    assert together["finetune (a)"] == together["finetune (b)"] > together["real"]
    assert "would be lost" in subprocess.run([*command, tmp_path / "a"], capture_output=True, text=True).stderr
    with pytest.raises(DiffreplayError, match="not the folder of a finished run"):
        Run(tmp_path)


@pytest.mark.system
@pytest.mark.parametrize("width", [1280, 390])
def test_in_a_browser_nothing_is_fetched_nothing_fails_and_every_figure_loads(written, width):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for report in [written / "report.html", *ROOT.glob("results/reference/*/report.html")]:
            page, requests, errors = browser.new_page(viewport={"width": width, "height": 800}), [], []
            page.on("request", lambda request, requests=requests: requests.append(request.url))
            page.on("console", lambda message, errors=errors: errors.append(message.text))
            page.on("pageerror", lambda error, errors=errors: errors.append(error))
            page.goto(report.as_uri())
            assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()] and errors == []
            widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
            assert len(widths) > 20 and all(widths)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
