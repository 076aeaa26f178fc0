import gc
import os
import sys
from unittest import mock

import pytest
import torch
from hypothesis import settings

from diffreplay.pipeline.run.forkserver import SOCKET_VARIABLE, warm_server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
# Every stage is a process, which would otherwise compile the package anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_collection_modifyitems(items):
    """Put the files that run whole studies first, so that no worker ends on a long one while the other waits."""
    items.sort(key=lambda item: not hasattr(item.module, "Project"))
    # The collector would otherwise visit all of the imported libraries again and again.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def one_warm_server():
    """Share one fork server. Each study would otherwise start its own, which takes longer than most studies do."""
    with warm_server(enabled=sys.platform == "linux") as variables, mock.patch.dict(os.environ, variables):
        yield


@pytest.fixture(scope="session", autouse=True)
def lessons_that_rehearse():
    """Give lessons a default strategy that rehearses, since most tests are of what can slip.

    test_experts.py tries the true default.
    """
    with mock.patch("diffreplay.lessons.choice.DEFAULT_STRATEGY", "faithful_replay"):
        yield


@pytest.fixture
def own_warm_server(monkeypatch):
    """Keep a test's studies away from the shared fork server."""
    monkeypatch.delenv(SOCKET_VARIABLE, raising=False)


@pytest.fixture
def without_a_network(tmp_path, monkeypatch):
    """Put the hub's client offline, with an empty cache."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty cache"))
    # A stage reads these when it first imports the hub's client, which a warm server has done already.
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty cache"))
    monkeypatch.delenv(SOCKET_VARIABLE, raising=False)


@pytest.fixture
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def own_marks_of_outputs(tmp_path_factory, monkeypatch):
    """Keep the marks of what commands have written out of the user's cache."""
    cache = tmp_path_factory.getbasetemp() / "cache"
    monkeypatch.setattr("diffreplay.storage.outputs.user_cache_path", lambda _: cache)


@pytest.fixture(autouse=True, scope="session")
def own_cache_of_pipelines(tmp_path_factory):
    """diffusers runs every local export's pipeline.py under one name, so test processes must not share that file."""
    with mock.patch("diffusers.utils.dynamic_modules_utils.HF_MODULES_CACHE", str(tmp_path_factory.mktemp("modules"))):
        yield
