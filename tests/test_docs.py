import re

import pytest
import yaml
from project import ROOT

from diffreplay.config.base import merged
from diffreplay.config.study import load_study
from diffreplay.report.run import Run
from docs import tables

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
STUDIES = {
    "fashion_mnist": ("presets/fashion_mnist", "studies/tuned", "studies/fashion_mnist"),
    **{
        run: ("presets/mnist", "studies/tuned", f"studies/{run}")
        for run in ("mnist", "ten_tasks", "finer_sampler", "longer_training")
    },
    "refinement_mnist": ("presets/mnist", "studies/refinement", "studies/refinement_mnist"),
    "refinement_fashion_mnist": ("presets/fashion_mnist", "studies/refinement"),
    "refinement_ten_tasks": ("presets/mnist", "studies/ten_tasks", "studies/refinement_ten_tasks"),
    "ddpo_search": ("presets/fashion_mnist", "studies/ddpo_search"),
    "family_search": ("presets/mnist", "studies/family_search"),
    "cifar10_cpu": ("presets/photos", "studies/cifar10_cpu"),
    "stream_classifiers": ("presets/stream", "studies/stream_classifiers"),
    "rare_classes": ("presets/stream", "studies/rare_classes"),
    "rivals": ("presets/rivals", "studies/rivals"),
    "rivals_fashion": ("presets/rivals", "studies/rivals_fashion"),
    "domains": ("presets/rivals", "presets/domains", "studies/domains"),
}


@pytest.mark.parametrize("page", tables.PAGES, ids=lambda path: path.name)
def test_the_tables_are_those_of_the_committed_results(page):
    text = page.read_text(encoding="utf-8")
    assert "<!-- end -->" in text and tables.filled(text) == text


@pytest.mark.parametrize("run", STUDIES)
def test_the_documented_command_has_the_settings_of_the_committed_results(run):
    config, files = {}, [f"workflow/{name}.yaml" for name in STUDIES[run]]
    assert f"--configfile {' '.join(files)}" in "".join(page.read_text(encoding="utf-8") for page in PAGES)
    for file in files:
        config = merged(config, yaml.safe_load((ROOT / file).read_bytes()))
    stored, config["run"] = Run(tables.REFERENCE / run).study, run
    if not any(stored.strategy(name).uses_reward_model for name in stored.strategies):
        config["protocol"] = dict(stored.protocol)
    assert (
        load_study(merged(config, {"data": {"path": stored.data.path, "limits": dict(stored.data.limits)}})) == stored
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere_and_examples_are_valid(page):
    text = page.read_text(encoding="utf-8")
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
    for example in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        load_study(yaml.safe_load(example))
