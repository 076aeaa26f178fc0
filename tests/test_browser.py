"""Each kind of report in Chromium."""

import shutil

import pandas as pd
import pytest
import yaml
from project import ROOT, Project
from toys import write_class

from diffreplay.report.comparison import Comparison
from diffreplay.report.page import write_comparison
from diffreplay.report.run import Run

pytestmark = pytest.mark.system

NAMES = ['</script><img src=x onerror="alert(1)">', "a class whose name goes on and on and on and on", "=1+1"]
CUT_OFF = """() => [...document.querySelectorAll("main *:not(svg *)")].filter((each) => {
    const box = each.getBoundingClientRect();
    const isClipped = each.matches("td, th, .table, .matrix") && each.scrollWidth > each.clientWidth + 1;
    return each.checkVisibility() && (box.right > innerWidth + 1 || box.left < 0 || isClipped);
}).map((each) => each.outerHTML.slice(0, 120))"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("browser"), seeds=[0, 1], train={"steps": 2}, sampler={"steps": 2})
    for digit, name in enumerate(NAMES):
        write_class(project.folder / "images" / name.replace("/", "|"), digit, 60)
    data = {"source": "folder", "path": "images", "channels": 1, "image_size": 28, "classes_per_task": 2}
    strategies = ["finetune", "experience_replay", "joint", "cl_rl_ts"]
    sweeps = [{"strategies": ["finetune"], "values": {"sampler.steps": [4, 5]}}]
    project.run(run="tasks", data=data, strategies=strategies, sweeps=sweeps)
    stream = yaml.safe_load("""
        strategies: [reservoir_vae, dcm_se_vae, reservoir_gan, no_memory_vae, reservoir_classifier]
        seeds: [0]
        stream: {points: 2, batch_size: 16}
        learners: {steps_per_batch: {vae: 1, gan: 1, classifier: 1}}
    """)
    project.run(run="stream", data=data, **stream)
    folder = project.folder / "results"
    write_comparison(
        Comparison([Run(ROOT / "results/reference/mnist")]), folder / "comparison/report.html", folder / "paper"
    )
    return folder


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(params=["tasks", "stream", "comparison"])
def page(request, reports, browser):
    """Nothing may be fetched, and nothing may fail."""
    report, context = reports / request.param / "report.html", browser.new_context(color_scheme="dark")
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    page, requests, errors = context.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(report.as_uri())
    drawn(page)
    yield page
    context.close()
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()] and errors == []
    assert report.stat().st_size < 4e6


def drawn(page):
    page.locator(".picked[aria-busy=false]").wait_for(timeout=120_000)


def test_three_strategies_are_picked_by_keyboard_and_all_else_follows(page):
    page.get_by_role("button", name="None").press("Enter")
    boxes = page.locator(".picker input").all()[:3]
    for box in boxes:
        box.press("Space")
    drawn(page)
    picked = {box.get_attribute("value") for box in boxes}
    shown = page.locator(".picked [data-strategy]:visible").evaluate_all(
        "all => all.map(each => each.dataset.strategy)"
    )
    assert set(shown) - {"real"} == picked
    assert page.locator(".plot").first.locator(".mark-line path").count() == len(picked) + 1
    labels = page.locator(".wide .plot").first.locator(".role-mark.mark-text text:not([opacity='0'])")
    assert set(labels.all_text_contents()) == picked
    assert labels.first.evaluate("each => each.getBoundingClientRect().width") > 20
    assert (
        page.locator(".role-axis-label text").first.evaluate("each => getComputedStyle(each).fill")
        == "rgb(232, 234, 237)"
    )


def test_a_table_sorts_explains_copies_and_downloads(page):
    table = page.locator(".table").first
    names = table.locator("tbody th").all_text_contents()
    header = table.get_by_role("button", name="recall\xa0↑", exact=True)
    header.press("Enter")
    assert "Higher is better" in table.locator(".hint").text_content()
    with page.expect_download() as download:
        table.get_by_role("link", name="Download CSV").click()
    stored = pd.read_csv(download.value.path(), index_col="name")
    assert list(stored.index) == names
    expected = list(stored["recall"].sort_values(ascending=False, kind="stable").index)
    assert table.locator("tbody th").all_text_contents() == expected != names
    table.get_by_role("button", name="Copy").click()
    table.get_by_role("button", name="Copied").wait_for()
    head, *rows = (line.split("\t") for line in page.evaluate("navigator.clipboard.readText()").splitlines())
    assert {len(row) for row in rows} == {len(head)}
    assert rows[0][head.index("recall ↑")].startswith(f"{stored['recall'].max():.2f}")


def test_a_plot_with_no_picker_above_it_has_a_legend(page):
    for plot in page.locator(".with-legend").all():
        assert plot.locator(".role-legend-label").count() > 0


def test_nothing_is_cut_off(page):
    page.get_by_role("button", name="All", exact=True).click()
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    drawn(page)
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate(
            "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))"
        )
        assert page.evaluate(CUT_OFF) == [] and page.evaluate("document.documentElement.scrollWidth") <= width
        assert ("cards" in page.locator(".table").first.get_attribute("class")) == (width == 390)
        page.mouse.wheel(0, 3000)
        assert page.locator("nav").bounding_box()["y"] == 0
    assert all(page.evaluate("[...document.images].map((image) => image.naturalWidth)"))
    for grid in page.locator(".grid button").all()[:1]:
        grid.click()
        assert NAMES[1] in page.locator("dialog[open] li").all_text_contents()
