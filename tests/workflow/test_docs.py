import re
import subprocess
from functools import reduce

import pandas as pd
import pytest
import yaml
from project import ROOT

from benchmarks.reference import STUDIES, config_files
from diffreplay.config.base import merged
from diffreplay.config.study import load_study
from diffreplay.report.provenance import git_commit
from diffreplay.report.run import Run
from docs import tables

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", tables.PAGES, ids=lambda path: path.name)
def test_the_tables_are_those_of_the_committed_results(page):
    text = page.read_text(encoding="utf-8")
    assert "<!-- end -->" in text and tables.filled(text) == text


@pytest.mark.parametrize("run", STUDIES)
def test_the_reference_studys_configs_are_those_of_the_committed_results(run):
    config = reduce(merged, (yaml.safe_load((ROOT / file).read_bytes()) for file in config_files(run)))
    study = load_study(config)
    uses_ddpo = any(study.strategy(name).refinement != "none" and name.startswith("cl_rl") for name in study.strategies)
    unread = {"anchor"} if uses_ddpo else {"anchor", "ddpo"}
    assert study.model_dump(exclude=unread) == Run(tables.REFERENCE / run).study.model_dump(exclude=unread)


def test_the_committed_results_name_clean_commits():
    commits = {Run(tables.REFERENCE / run).provenance["commit"] for run in STUDIES}
    for path in tables.REFERENCE.glob("*.csv"):
        commits.update(pd.read_csv(path, dtype=str)["commit"])
    assert all(re.fullmatch("[0-9a-f]{12}", commit) for commit in commits)


def test_new_results_leave_a_commit_clean_and_new_code_does_not(in_tmp, monkeypatch):
    monkeypatch.setattr("diffreplay.report.provenance.WORKFLOW_ROOT", in_tmp)
    (in_tmp / "results").mkdir()
    files = [in_tmp / "results/scores.csv", in_tmp / "code.py"]
    for file in files:
        file.write_text("old")
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.org commit -qm a"
    head = subprocess.check_output(f"{commit} && git rev-parse HEAD", shell=True, text=True)[:12]
    for file, expected in zip(files, (head, f"{head}-dirty"), strict=True):
        file.write_text("new")
        assert git_commit() == expected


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
