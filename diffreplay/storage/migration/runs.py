"""The configs, records and provenance of stored runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from diffreplay.config.base import merged

# What a checkpoint or a run's config means if it does not say.
UNSAID = {"model": {"prediction": "velocity", "class_maps": 0}, "sampler": {"steps": 10, "order": 1}}
RENAMED_STAGES = dict.fromkeys(("store_replay", "store_moments", "estimate_fisher"), "end_task")


def migrated_config(config: Mapping[str, Any]) -> dict[str, Any]:
    return merged(UNSAID | {"train": {"noise_levels": "uniform"}, "ddpo": {"group_size": 1, "kl_weight": 0}}, config)


def migrated_record(record: Mapping[str, Any]) -> dict[str, Any]:
    return {**record, "stage": RENAMED_STAGES.get(record["stage"], record["stage"])}


def settings_then(config: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Give the settings that built-in strategies had when a run was made, where today's are others."""
    if "order" in config.get("sampler", ()):
        return {}
    return {"faithful_replay": {"distillation": {"weight": 1.0, "lowest_timestep": 300}}}


def clock_of(record: Mapping[str, Any]) -> str:
    """Say what a job's seconds count. A record that names no clock has counted the time that passed."""
    return record.get("clock", "wall")


def migrated_provenance(provenance: Mapping[str, Any]) -> dict[str, Any]:
    """Give a run's provenance every key that a report reads. A value of None means that the run did not note it."""
    unsaid: dict[str, Any] = {
        "date": None,
        "commit": None,
        "command": None,
        "versions": [],
        "warnings": {},
        "clocks": ["wall"],
        "judge_network": "small",
        "reward_model": None,
        "scored_by_another_reward_model": None,
        "orders": {},
        "keep_pictures": [],
        "use_reward_model": [],
        "refine_without_reward_model": [],
    }
    return {**unsaid, **provenance}


def scored_by_another_reward_model_then(names: list[str], leak_free_strategies: list[str]) -> list[str]:
    """Pick those that the shared reward model did not score, in a run whose provenance does not list them.

    Such a run scored each strategy, and each point of a sweep, by the reward model that it had learned with.
    """
    return [
        name
        for name in names
        if name.partition("@")[0] in leak_free_strategies or "@classifier" in name or "@protocol" in name
    ]


def lacks_old_and_new(metric_names: list[str]) -> bool:
    """Tell whether a run of tasks was stored without the means of its old tasks and its newest."""
    return "old_fd" not in metric_names


def files_that_named_pictures(run: Path) -> list[Path]:
    """Find the logs and records of a run into which earlier versions wrote the names of picture files."""
    patterns = ("logs/shared*/data/**/*.log", "logs/report.log", "**/shared*/data/classes.json", "report.json")
    return [path for pattern in patterns for path in run.glob(pattern)]
