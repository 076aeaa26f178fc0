"""Each kind of report in Chromium, on a phone and on a laptop."""

import csv
import io
import shutil
from contextlib import chdir, contextmanager
from datetime import date

import pandas as pd
import pytest
import yaml
from PIL import Image
from project import ROOT, Project
from scipy import stats
from teaching import QUICK, write_lesson
from toys import write_class, write_photographs

from diffreplay import api
from diffreplay.report.comparison import Comparison
from diffreplay.report.page import write_comparison
from diffreplay.report.run import Run

pytestmark = pytest.mark.system

NAMES = ['</script><img src=x onerror="alert(1)">', "a class whose name goes on and on and on and on", "=1+1"]
FORTY = [f"the class with the long name that is number {number} of the forty" for number in range(40)]
# A matrix and an enlarged grid scroll sideways.
CUT_OFF = """() => [...document.querySelectorAll(":is(main, dialog) *:not(svg *, .matrix *, dialog > div *)")]
.filter((each) => {
    const box = each.getBoundingClientRect();
    const isClipped = each.matches("td, th, .table, .grid *") && each.scrollWidth > each.clientWidth + 1;
    return each.checkVisibility() && (box.right > innerWidth + 1 || box.left < 0 || isClipped);
}).map((each) => each.outerHTML.slice(0, 120))"""
OFF_THEIR_ROWS = """() => [...document.querySelectorAll("dialog .grid > span")].filter((label) => {
    const [a, b] = [label, label.nextElementSibling].map((each) => each.getBoundingClientRect());
    return Math.abs(a.top + a.bottom - b.top - b.bottom) > 2;
}).length"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("browser"), seeds=[0, 1], train={"steps": 2}, sampler={"steps": 2})
    for digit, name in enumerate(NAMES):
        write_class(project.folder / "images" / name.replace("/", "|"), digit, 60)
    data = {"source": "folder", "path": "images", "channels": 1, "image_size": 28, "classes_per_task": 2}
    tasks = yaml.safe_load("""
        strategies: [finetune, experience_replay, joint, cl_rl_ts, guided_replay]
        seeds_by_strategy: {cl_rl_ts: [0]}
        sweeps: [{strategies: [finetune], values: {sampler.steps: [10, 4]}}]
    """)
    project.run(run="tasks", data=data, **tasks)
    stream = yaml.safe_load("""
        strategies: [reservoir_vae, lgm, reservoir_gan, no_memory_vae, reservoir_classifier]
        stream: {points: 2, batch_size: 16}
        learners: {steps_per_batch: {vae: 1, gan: 1, lgm: 1, classifier: 1}}
    """)
    project.run(run="stream", data=data, **stream)
    project.run(run="alone", data=data, strategies=["finetune"], seeds=[0])
    folder = project.folder / "results"
    runs = [Run(ROOT / "tests/stored/format1/mnist")]
    write_comparison(Comparison(runs), folder / "comparison/report.html", folder / "paper")
    with chdir(folder):
        quick = {"config": QUICK | {"judge": {"network": "small"}}, "allow_copies": True}
        colours = write_photographs(project.folder / "colours", {"red": (200, 0, 0), "blue": (0, 0, 200)}, 12)
        api.learn(colours, "colour", strategy="experience_replay", size="32x48", **quick)
        first = write_lesson(project.folder / "many", {name: (k % 2, 12) for k, name in enumerate(FORTY)})
        api.learn(first, "first", strategy="finetune", **quick)
        api.learn(write_lesson(project.folder / "more", {"new": (8, 40)}), "forty", start="first", **quick)
        longer = {"model": {"widths": [16, 32]}, "train": {"steps": 120, "batch_size": 16}, "sampler": {"steps": 4}}
        for name, digit, start in (("one", 1, None), ("zero", 0, "one")):
            pictures = write_lesson(project.folder / name, {name: (digit, 100)})
            api.learn(pictures, name, start=start, strategy="finetune", config=[QUICK, longer])
    return folder


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(params=[390, 1280])
def opened(request, reports, browser):
    """Give a function that opens a report at one width. Nothing may be fetched, and nothing may fail."""

    @contextmanager
    def open_report(name, view=""):
        screen = {"viewport": {"width": request.param, "height": 800}, "has_touch": True, "color_scheme": "dark"}
        report = reports / name / "report.html"
        context = browser.new_context(**screen)
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        page = context.new_page()
        requests = []
        errors = []
        page.set_default_timeout(15_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(report.as_uri() + view)
        yield drawn(page)
        context.close()
        assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [report.as_uri() + view]
        assert errors == [] and report.stat().st_size < 4e6

    return open_report


def drawn(page):
    page.wait_for_function("() => !document.querySelector('[aria-busy=true]')", timeout=120_000)
    return page


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path().read_bytes()


def taken(page, box):
    """Return the table that a box's two buttons give, which must be the same."""
    content = downloaded(page, box.get_by_role("button", name="Download CSV"))
    box.get_by_role("button", name="Copy").click()
    box.get_by_role("button", name="Copied").wait_for()
    rows = list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))
    assert rows == list(csv.reader(io.StringIO(page.evaluate("navigator.clipboard.readText()")), delimiter="\t"))
    assert content.startswith("\ufeff".encode()) and {len(row) for row in rows} == {len(rows[0])}
    return pd.DataFrame(rows[1:], columns=rows[0])


@pytest.mark.parametrize("name", ["tasks", "stream", "comparison", "colour", "forty"])
def test_nothing_is_cut_off_and_an_enlarged_grid_has_its_name_its_rows_and_a_way_out(opened, name):
    with opened(name) as page:
        for button in page.get_by_role("button", name="All", exact=True).all():
            button.click()
        page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        drawn(page).evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        page.wait_for_timeout(100)
        assert page.evaluate(CUT_OFF) == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert all(page.evaluate("[...document.images].map((image) => image.naturalWidth)"))
        grids = page.locator("main .grid:visible").all()
        if grids:
            grid = grids[-1]
            picture_width = grid.locator("img").first.bounding_box()["width"]
            grid.click()
            assert page.locator("dialog img").first.bounding_box()["width"] > 1.3 * picture_width
            assert page.locator("dialog figcaption").inner_text() == grid.locator("figcaption").inner_text() != ""
            assert page.evaluate(CUT_OFF) == [] and page.evaluate(OFF_THEIR_ROWS) == 0
            page.get_by_role("button", name="Close").click()
            assert page.locator("dialog").is_hidden()


def test_a_study_starts_with_its_answer_and_its_view_can_be_sent(opened):
    def view(page):
        picks = page.locator(".picker input:checked").evaluate_all("all => all.map(each => each.value)")
        return (
            picks,
            page.locator("#table-summary tbody th").all_inner_texts(),
            page.locator("select").last.input_value(),
        )

    with opened("tasks") as page:
        answer = page.locator(".verdict").first.inner_text()
        picks, order, _ = view(page)
        assert "cl_rl_ts" not in answer + "".join(order) and "cl_rl_ts" in page.inner_text("#table-summary_apart")
        assert picks and all(name in answer for name in picks) and "sampler.steps=2 (as set)" in answer
        assert page.locator(".real").bounding_box()["y"] < page.locator(".verdict").first.bounding_box()["y"]
        page.get_by_role("button", name="None").press("Enter")
        assert drawn(page).locator(".plot:visible").count() == 0
        page.locator(".picker input[value=joint]").press("Space")
        assert drawn(page).locator("figure[aria-label=fd] .mark-line path").count() == 2
        notes = page.locator(".left-out").all_inner_texts()
        assert len(notes) > 4 and all(note.startswith("4 of 5 strategies are hidden") for note in notes)
        header = page.locator("#table-summary").get_by_role("button", name="minutes")
        header.tap()
        header.tap()
        assert "Fewer is cheaper" in page.locator(".hint:visible").inner_text()
        page.locator("select").last.select_option("cl_rl_ts")
        sent = view(page)
        address = page.url.partition("report.html")[2]
    with opened("tasks", address) as page:
        assert view(page) == sent and sent[0] == ["joint"]


@pytest.mark.parametrize("names", [["finetune@sampler.steps=4", "joint"], ["joint", "finetune@sampler.steps=4"]])
def test_any_two_are_compared_as_scipy_compares_them(opened, reports, names):
    values = Run(reports / "tasks").scores.final("kd")
    with opened("tasks") as page:
        for choice, name in zip(page.locator("select").all(), names, strict=True):
            choice.select_option(name)
        table = taken(page, page.locator(".pair .table")).set_index("metric")
        row = table.loc["kd ↓"]
        ends = [float(end) for end in row["95% interval"].strip("()").split(" to ")]
        expected = stats.ttest_rel(*(values[name] for name in names))
        decimals = len(row[names[0]].partition(".")[2])
        rounding = 0.6 * 10**-decimals
        assert ends == pytest.approx(list(expected.confidence_interval()), abs=rounding)
        assert [float(row[name]) for name in names] == pytest.approx([values[n].mean() for n in names], abs=rounding)
        assert ends[0] <= float(row["difference"]) <= ends[1]
        verdict = "better" if expected.statistic < 0 else "worse"
        assert row["the first is"] == (verdict if expected.pvalue < 0.05 else "undecided")
        assert page.locator(".pair figcaption").all_inner_texts() == [name.replace("@", ", ") for name in names]


def test_one_seed_gives_no_interval_and_no_verdict(opened):
    with opened("tasks", "?pair=cl_rl_ts&pair=joint") as page:
        page.get_by_label("every metric").check()
        table = taken(page, page.locator(".pair .table")).set_index("metric")
        assert {"minutes", "KB kept", "reward gap"} < set(table.index)
        assert set(table["95% interval"]) == set(table["the first is"]) == {""}


def test_tables_plots_and_the_config_are_taken_away_as_they_are_shown(opened, reports):
    with opened("tasks", "?show=finetune&show=guided_replay") as page:
        table = page.locator("#table-summary")
        table.get_by_role("button", name="recall\xa0↑", exact=True).click()
        summary = taken(page, table)
        assert list(summary["strategy"]) == table.locator("tbody th").all_inner_texts()
        assert summary["recall ↑"].astype(float).is_monotonic_decreasing
        matrices = taken(page, page.locator("[data-name=matrix_incremental_accuracy]"))
        assert set(matrices[""]) == {"finetune", "guided_replay"}
        changes = taken(page, page.locator("#table-change_by_class_kd"))
        assert "'=1+1" in set(changes["class"]) and "joint" not in changes and changes["finetune"].astype(float).any()
        assert page.locator(".grid:has-text('finetune: when each class') > div").first.locator("img").count() == 2
        plot = page.locator("figure[aria-label=fd]")
        picture = downloaded(page, plot.get_by_role("button", name="SVG")).decode()
        assert ">guided_replay<" in picture and "joint" not in picture
        assert Image.open(io.BytesIO(downloaded(page, plot.get_by_role("button", name="PNG")))).width > 900
        config = downloaded(page, page.get_by_role("link", name="Download its config"))
        assert yaml.safe_load(config) == yaml.safe_load((reports / "tasks/config.yaml").read_bytes())
        assert Run(reports / "tasks").provenance["date"] in page.inner_text(".origin")
        assert "paper/" in page.inner_text("main")
        assert "denoising diffusion policy" in page.inner_text(".strategies")


def test_nothing_kept_gives_an_axis_of_one_kilobyte(opened):
    with opened("alone") as page:
        labels = page.locator("figure[aria-label=kd_against_memory_bytes] .role-axis-label").first.locator("text")
        assert labels.all_text_contents() == ["0", "1"]


def test_a_stream_says_who_kept_the_early_classes_and_what_each_memory_holds(opened):
    with opened("stream") as page:
        assert "earliest recall" in page.locator(".verdict").first.inner_text()
        page.get_by_role("button", name="None").click()
        assert drawn(page).locator(".plot:visible, .grid[data-strategies]:visible").count() == 0
        page.get_by_role("button", name="All", exact=True).click()
        captions = page.locator("figcaption:has-text('the memory of')").all_inner_texts()
        users = {}
        for caption in captions:
            memory, strategies = caption.split(", the memory of ")
            users[memory] = set(strategies.split(", "))
        held = taken(page, page.locator("#table-held")).set_index("class")
        assert len(held) == len(NAMES) and set(held.columns) == set(users)
        assert users == {
            "fifo_as_dcm_se": {"lgm"},
            "reservoir_as_dcm_se": {"reservoir_vae", "reservoir_gan", "reservoir_classifier"},
        }


def test_a_lesson_says_what_slipped_how_far_and_whether_a_picture_is_held(opened, reports):
    with opened("colour") as page:
        assert page.locator(".verdict dd").first.inner_text() == "Yes, in replay.parquet."
        assert page.locator(".grid > span").all_inner_texts() == ["now", "now"]
    with opened("zero") as page:
        assert page.locator(".verdict dd").first.inner_text() == "No."
        one = api.Lesson(reports / "zero").classes["one"]
        how = f"'one' has drifted {one['drift'] / one['drift_limit']:.1f} times"
        advice = page.inner_text(".warnings")
        assert advice.startswith(how) and "finetune rehearses no earlier class. Teach" in advice
        assert page.locator(".grid > span").all_inner_texts() == ["then", "now", "now"]
        assert page.locator(".plot .role-axis-label").last.locator("text").first.text_content() == "0"
        assert page.locator(".plot .role-mark.mark-rule line").count() == 1
        top_lines = page.inner_text("main").split("\n\n")
        assert top_lines[1].startswith("Slipped: one.")
        assert page.inner_text(".command") == "diffreplay learn PICTURES --from one --out NEW_FOLDER --strategy experts"
        assert f"made on {date.today()}, from one. This page holds no real picture." in page.inner_text("main")


def test_a_lesson_names_the_classes_that_are_not_learned(opened, reports):
    poor = api.Lesson(reports / "forty").not_learned
    with opened("forty") as page:
        assert poor and all(name in page.locator("p.warning").first.inner_text() for name in poor)


def test_a_sweep_lists_its_values_alone_and_in_order_and_hides_them_with_their_strategy(opened):
    with opened("tasks", "?show=finetune") as page:
        rows = page.locator("#table-sweep1 tbody th:visible")
        assert rows.all_inner_texts() == ["2 (as set)", "4", "10"]
        assert page.locator("select").first.locator("optgroup option").all_text_contents() == ["steps=4", "steps=10"]
        page.locator(".picker input[value=finetune]").uncheck()
        assert rows.count() == 0


def test_after_going_back_the_controls_the_tables_and_the_address_agree(opened):
    with opened("tasks", "?show=finetune") as page:
        page.get_by_role("link", name="Samples").click()
        page.locator(".picker input[value=joint]").check()
        page.get_by_label("every metric").check()
        page.go_back()
        page.wait_for_function("() => location.search.includes('every=')")
        assert "show=joint" in page.url and "#samples" not in page.url
        address = page.url.partition("report.html")[2]
    with opened("tasks", address) as page:
        assert page.get_by_label("every metric").is_checked() and "reward gap" in page.inner_text(".pair")
        assert page.locator("#table-costs tbody th:visible").count() == 2


def test_by_keyboard_a_hint_covers_nothing_and_goes_with_escape_and_the_picker_is_near(opened):
    with opened("tasks") as page:
        title = page.locator("#table-summary").get_by_role("button", name="minutes")
        title.evaluate("each => each.scrollIntoView({block: 'end'})")
        title.focus()
        page.wait_for_timeout(100)
        hint = page.locator(".hint").bounding_box()
        assert hint["y"] + hint["height"] <= title.bounding_box()["y"]
        page.keyboard.press("Escape")
        assert page.locator(".hint").is_hidden()
        page.get_by_role("button", name="Choose").last.press("Enter")
        assert page.evaluate("document.activeElement.closest('.picker') !== null")
