import re
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from project import ROOT, plan_of
from snakemake.cli import parse_config
from snakemake.settings.types import ConfigSettings

from diffreplay.cli.commands.run import merged_config_file
from diffreplay.config import reference
from diffreplay.config.base import merged
from diffreplay.config.reading import read_config_file
from diffreplay.config.study import Study, load_study
from diffreplay.core.errors import DiffreplayError
from diffreplay.pipeline.snakemake.config import config_as_typed


def leaves(config, prefix=()):
    for key, value in config.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, (*prefix, key))
        else:
            yield (*prefix, key)


def nested(path, value):
    return {path[0]: nested(path[1:], value)} if path else value


KEYS = list(leaves(Study().model_dump()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trian: {steps: 3}", "trian: unknown key. Did you mean 'train'?"),
        (
            "rewards: {mixed: {cosine_wieght: 1}}",
            "rewards.mixed.cosine_wieght: unknown key. Did you mean 'cosine_weight'?",
        ),
        ("strategies: [cl_rl_st]", "strategies: unknown strategy 'cl_rl_st'. Did you mean 'cl_rl_ts'?"),
        ("strategies: []", "strategies: may not be empty"),
        ("strategies: finetune", "strategies: must be a list, such as [finetune]"),
        ("seeds: [1, 1]", "seeds: 1 appears more than once"),
        ("seeds: [-1]", "seeds.0: must be greater than or equal to 0"),
        ("train: {steps: 0}", "train.steps: must be greater than 0"),
        ("train: {steps: yes}", "train.steps: YAML reads yes"),
        ("train: {learning_rate: .nan}", "train.learning_rate: must be a finite number"),
        ("train:", "train: must hold indented 'key: value' lines, but is empty"),
        ("ddpo: {eta: 0}", "ddpo.eta: must be greater than 0"),
        ("sampler: {steps: 30}", "sampler.steps: must divide 1000; the nearest that does is 25"),
        ("sampler: {guidance: 2}", "sampler.guidance: needs train.label_dropout"),
        ("data: {source: fashion-mnist}", "data.source: 'fashion-mnist' is unknown. Did you mean 'fashion_mnist'?"),
        ("data: {source: folder}", "source 'folder' needs a path"),
        ("data: {sequence: [{sorce: svhn}]}", "data.sequence.0.sorce: unknown key. Did you mean 'source'?"),
        ("data: {tasks: [[yes, maybe]]}", "put the name in quotes"),
        ("data: {tasks: [[1], [1]]}", "1 appears more than once"),
        ("data: {image_size: 96x300}", "is 96 x 300. Its long side must be from 28 to 256, or 1024 with"),
        ("data: {image_size: [96, 128]}", "as in 96x128 or {width: 96, height: 128}"),
        ("memory: {budget: dcm}", "memory.budget: must be dcm_se, dcm_js, or a whole"),
        ("model: {widths: [12]}", "norm_groups (8) must divide"),
        ("evaluation: {extra_metrics: [FID]}", "evaluation.extra_metrics.0: 'FID' is unknown"),
        ("run: ../out", "run: a name may not"),
        ("run: /out", "run: it names one folder"),
        ("custom_strategies: {real: {}}", "custom_strategies.real: that name is taken"),
        ("custom_strategies: {a: {replya: stored}}", "custom_strategies.a.replya: unknown key. Did you mean 'replay'?"),
        ("custom_strategies: {a: {refinement: teacher}}", "needs replay: generated"),
        ("custom_strategies: {a: {base: cl_rl, reward: mixd}}", "Did you mean 'mixed'?"),
        (
            "custom_strategies: {a: {settings: {train: {step: 1}}}}",
            "a.settings.train.step: unknown key. Did you mean 'steps'?",
        ),
    ],
)
def test_a_fault_is_named_with_its_fix(text, message):
    with pytest.raises(DiffreplayError) as error:
        load_study(yaml.safe_load(text))
    assert message in str(error.value)
    assert len(str(error.value).splitlines()) == 2


def test_values_as_yaml_and_the_command_line_give_them():
    text = """
    run: 2026-03-01
    train: {learning_rate: 1e-4, steps: '7'}
    data: {channels: '3'}
    joint: {every_task: 'false'}
    """
    study = load_study(yaml.safe_load(text))
    assert (study.run, study.train.learning_rate, study.train.steps) == ("2026-03-01", 1e-4, 7)
    assert (study.data.channels, study.joint.every_task) == (3, False)


def as_snakemake_gives(files, entries=()):
    return config_as_typed(ConfigSettings(parse_config(entries), files, list(entries)))


def as_run_gives(*files):
    return as_snakemake_gives([merged_config_file([*map(str, files)])])


@pytest.fixture(
    params=[read_config_file, lambda file: as_snakemake_gives([file]), as_run_gives], ids=["learn", "snakemake", "run"]
)
def load(request, in_tmp, monkeypatch):
    def load(text):
        file = in_tmp / "mine.yaml"
        file.write_text(text)
        return load_study(request.param(file))

    monkeypatch.setattr(sys, "argv", [])
    return load


@pytest.mark.parametrize("text", ["1.10", "010", "2026_01", "2026-01-05", "0x1F", "1e3", "1.000"])
def test_a_name_is_the_text_as_typed(load, text):
    study = load(
        f"run: {text}\ndata: {{source: npz, path: {text}, tasks: [[{text}, 12:30]], class_names: {{{text}: 07}}}}"
    )
    assert (study.run, study.data.path, study.data.tasks) == (text, text, ((text, "12:30"),))
    assert study.data.class_names == {text: "07"}


def test_a_number_is_decimal_and_never_ambiguous(load):
    study = load(
        "train: {steps: 0100, learning_rate: 0.10}\nmethods: {m: {use: 'm.py:M', a: 0.50, b: '0.50', c: 1_000}}"
    )
    assert (study.train.steps, str(study.train.learning_rate)) == (100, "0.1")
    assert study.model_dump(mode="json")["methods"]["m"] == {"use": "m.py:M", "a": 0.5, "b": "0.50", "c": 1000}
    with pytest.raises(DiffreplayError, match=r"train\.steps: 1\.000 may mean ones or thousands"):
        load("train: {steps: 1.000}")


def test_the_command_line_wins_over_files_and_those_over_config_yaml(in_tmp):
    Path("config.yaml").write_text("run: a\nseeds: [5]\ntrain: {steps: 1, batch_size: 2}", encoding="utf-16")
    Path("mine.yaml").write_text("run: b\nseeds: [6]\ntrain: {steps: 3}")
    study = load_study(as_snakemake_gives([Path("mine.yaml")], ["run=1.10", "train={steps: 4}"]))
    assert (study.run, study.seeds, study.train.steps, study.train.batch_size) == ("1.10", (6,), 4, 2)


def test_run_reads_the_files_that_learn_reads(in_tmp):
    Path("wide.yaml").write_text("run: été", encoding="utf-16")
    Path("empty.yaml").write_text("# run: later")
    Path("tab.yaml").write_text("train:\n\tsteps: 3")
    assert (as_run_gives("wide.yaml", "empty.yaml"), as_run_gives("empty.yaml")) == ({"run": "été"}, {})
    with pytest.raises(SystemExit, match=r"Cannot read the config tab\.yaml"):
        as_run_gives("tab.yaml")


scalars = st.none() | st.booleans() | st.integers(-5, 2000) | st.floats() | st.text(max_size=8)


@given(
    st.sampled_from(KEYS),
    scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.text(max_size=3), scalars, max_size=1),
)
def test_any_value_is_refused_by_name_or_survives_a_round_trip(key, value):
    try:
        study = load_study(nested(key, value))
    except DiffreplayError as error:
        assert key[0] in str(error)
    else:
        assert load_study(yaml.safe_load(yaml.safe_dump(study.model_dump(mode="json")))) == study


@given(st.sampled_from(KEYS))
def test_a_doubled_letter_is_recognised(key):
    with pytest.raises(DiffreplayError, match=f"Did you mean '{key[-1]}'"):
        load_study(nested((*key[:-1], key[-1] + key[-1][-1]), 1))


@given(st.text("ab./\\ ~\0{", max_size=6))
def test_no_run_name_leaves_results(name):
    try:
        study = load_study({"run": name})
    except DiffreplayError:
        return
    assert (ROOT / "results" / study.run).resolve().parent == (ROOT / "results").resolve()


def test_config_yaml_sets_a_few_keys_and_lists_every_other():
    text = (ROOT / "config.yaml").read_text()
    others = yaml.safe_load(re.sub(r"(?m)^# ", "", text.split("-----\n")[1].rpartition("\n# -----")[0]))
    first = yaml.safe_load(text)
    assert text == reference.whole_config(), "run make docs"
    assert len(list(leaves(first))) == 13 and sorted([*leaves(first), *leaves(others)]) == sorted(KEYS)
    assert first == yaml.safe_load(reference.short_config())
    assert load_study(merged(first, others)) == Study()


def test_a_typed_value_that_a_strategy_overrules_is_warned_of_even_if_it_is_the_default():
    short = yaml.safe_load(reference.short_config()) | {"strategies": ["faithful_replay"]}
    assert not plan_of(short).warnings
    (warning,) = plan_of(short | {"distillation": {"weight": 0.5}}).warnings
    assert "distillation.weight stays 2.0, which is part of faithful_replay" in warning


@pytest.mark.parametrize("path", sorted(ROOT.glob("workflow/presets/*.yaml")), ids=lambda path: path.stem)
def test_each_preset_is_valid_and_has_its_own_run(path):
    assert load_study(yaml.safe_load(path.read_text())).run == path.stem
