"""A built-in method is one file, whose declaration the config, the plan and the report read without torch."""

import inspect
import json
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from diffreplay import PACKAGE
from diffreplay.config import catalogue
from diffreplay.config.base import flattened
from diffreplay.config.light_import import light_import
from diffreplay.config.sections import declared_groups
from diffreplay.config.study import Study
from diffreplay.core.fingerprint import imported_files, stage_script

NEW_METHOD = '''
import torch

from diffreplay.config.declaration import DeclaredSettings, MethodDeclaration, Need
from diffreplay.training.method import Method


class CalmSettings(DeclaredSettings):
    """Keeping calm."""

    section = "calm"

    depth: int = 3
    """How calm."""


DECLARATIONS = [
    MethodDeclaration(
        part="adapter",
        choice="calm",
        code="Calm",
        in_words="it keeps calm",
        settings=[CalmSettings],
        needs=[Need({"replay": ["none"]}, "calm needs no replay")],
        strategies={"calmly": {}},
    )
]


class Calm(Method):
    def __init__(self, depth):
        self.depth = torch.tensor(depth)
'''
ASKING = """
import json, sys
import diffreplay.pipeline.plan.graph, diffreplay.report.page
from diffreplay.config.reference import whole_config
from diffreplay.config.study import load_study
from diffreplay.pipeline.plan.methods import methods_of
from diffreplay.report.entries import entry_of

study = load_study({"custom_strategies": {"deep": {"base": "calmly", "settings": {"calm": {"depth": 7}}}}})
methods = methods_of(study.as_seen_by("deep"), study.strategy("deep"), has_network=True)
entry = entry_of(study, "deep", keeps_pictures=False)
try:
    load_study({"custom_strategies": {"busy": {"adapter": "calm", "replay": "stored"}}})
except Exception as error:
    refusal = str(error)
answers = {
    "methods": {name: dict(method) for name, method in methods.items()},
    "does": entry.does,
    "settings": entry.settings,
    "refusal": refusal,
    "config": whole_config(),
    "has_torch": "torch" in sys.modules,
}
print(json.dumps(answers))
"""


def test_a_new_method_needs_only_its_file_and_the_list_and_is_read_without_torch(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "diffreplay")
    (package / "methods/calm.py").write_text(NEW_METHOD)
    listing = package / "config/catalogue.py"
    listing.write_text(listing.read_text().replace('"l2",', '"l2", "calm",'))

    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    answers = json.loads(subprocess.check_output([sys.executable, "-c", ASKING], cwd=tmp_path, env=environment))
    assert answers["methods"] == {"(calm)": {"use": "diffreplay.methods.calm:Calm", "depth": 7}}
    assert answers["does"].endswith("; it keeps calm.")
    assert answers["settings"] == {"calm.depth": "7"}
    assert "custom_strategies.busy: calm needs no replay" in answers["refusal"]
    assert "# # Keeping calm.\n# calm:\n#   # How calm.\n#   depth: 3\n" in answers["config"]
    assert re.search(r"It[\s#]+may[\s#]+also[\s#]+be[\s#]+calm\.\n# adapter: none", answers["config"])
    assert not answers["has_torch"]


@pytest.fixture
def light_value(tmp_path, monkeypatch):
    def light_value(source):
        (tmp_path / "scratch.py").write_text(source)
        return light_import("scratch", "WANTED")

    monkeypatch.setattr("diffreplay.config.light_import.PACKAGE", tmp_path / "diffreplay")
    return light_value


def test_a_light_import_runs_just_what_the_name_depends_on(light_value):
    source = """
import math
import no_such_library

def root():
    return math.sqrt(SQUARE)

SQUARE: int = 9
OTHER = 1 / 0
WANTED = root()
"""
    assert light_value(source) == 3


@pytest.mark.parametrize("statement", ["import torch as heavy", "from diffreplay.training.method import Task as heavy"])
def test_a_declaration_that_would_import_torch_is_refused(light_value, statement):
    with pytest.raises(ImportError, match=r"WANTED in .*scratch\.py depends on (torch|diffreplay\.training)"):
        light_value(f"{statement}\nWANTED = heavy")


WITH_CODE = [declaration for declaration in catalogue.declarations() if declaration.code]


@pytest.mark.parametrize("declaration", WITH_CODE, ids=lambda declaration: declaration.choice)
def test_a_declaration_fits_its_code(declaration):
    code = pkgutil.resolve_name(declaration.reference)
    arguments = declaration.arguments(Study())
    if getattr(declaration, "replaces", None):
        arguments |= catalogue.choices(declaration.replaces)["distil"].arguments(Study())
    if declaration.part == "reward":
        inspect.signature(code).bind("images", "labels", "context", **arguments)
        # The Snakefile allows no other name in the file of a refinement that strategies share.
        assert re.fullmatch("[a-z]+", declaration.choice)
    else:
        instance = code(**arguments | dict(getattr(declaration, "trial_arguments", {})))
        assert getattr(instance, "uses_reward_model", False) == declaration.uses_reward_model


def test_no_declared_setting_or_choice_is_lost_or_hidden_by_another():
    defaults = flattened(Study().model_dump())
    keys = Counter()
    for section, groups in declared_groups().items():
        for group in groups:
            declared = flattened(group().model_dump(), f"{section}.")
            assert declared.items() <= defaults.items()
            keys.update(declared.keys())
    chosen_by = Counter((declaration.part, declaration.choice) for declaration in catalogue.declarations())
    assert set(keys.values()) == set(chosen_by.values()) == {1}


@pytest.mark.parametrize("stage", ["train_task", "end_task", "ddpo_refine", "generate_replay", "evaluate"])
def test_a_stage_counts_neither_the_list_nor_a_method_that_its_job_does_not_name(stage):
    declaring = {PACKAGE / "methods" / f"{module.replace('.', '/')}.py" for module in catalogue.MODULES}
    assert imported_files(stage_script(stage)).isdisjoint({*declaring, PACKAGE / "config/catalogue.py"})
