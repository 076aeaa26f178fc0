"""Reasons to doubt a run's scores. Each check yields its warnings, and `Run.warnings` calls them all."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from diffreplay.report.names import FLOOR
from diffreplay.report.rounding import number
from diffreplay.report.scores import Scores

# Below this recall, samples do not resemble the real images.
LEAST_RECALL = 0.02
# A share may pass that of real images by this much through chance.
SHARE_MARGIN = 0.02
# An accuracy is near chance if it has covered less than this much of the way from there to no mistakes.
LEAST_SKILL = 0.25
# A reward has collapsed if it falls by this share of its start, by this many standard deviations, and by this much.
DROP_SHARE = 0.1
DROP_SPREADS = 0.5
LEAST_DROP = 0.05
# Times are unequal if one is off the median by this share of it, and by this much.
TIME_MARGIN = 0.33
LEAST_SECONDS = 10


def has_learned(scores: Scores, metric: str, name: str) -> bool:
    """Say whether a strategy is above chance in what a metric is about. Without the scores to tell, it is taken to be.

    Samples must resemble the real images or at least show their class, and a classifier must be right beyond chance.
    """
    signs = []
    accuracy = metric if metric.endswith("accuracy") else "accuracy"
    # A stored run may not say how many classes it had. Two give the highest bar.
    classes = scores.class_count or 2
    if name in scores.means(accuracy) and classes > 1:
        # A classifier that has kept only its last task has learned, though it is right little more often than chance.
        newest = scores.means(f"new_{accuracy}").get(name, 0)
        signs.append(_is_above_chance(max(scores.means(accuracy)[name], newest), classes))
    if accuracy != metric and name in scores.means("recall"):
        signs.append(scores.means("recall")[name] >= LEAST_RECALL)
    return any(signs) or not signs


def _is_above_chance(accuracy: float, classes: int) -> bool:
    chance = 1 / classes
    return accuracy >= chance + LEAST_SKILL * (1 - chance)


def nothing_learned(scores: Scores) -> Iterator[str]:
    recalls = scores.means("recall").filter(_generators(scores))
    if not recalls.empty and recalls.max() < LEAST_RECALL:
        yield (
            "No strategy's samples resemble the real images: recall is about 0 for all, so the ranking says little. "
            "Look at the pictures, and train for longer."
        )


def better_than_real(scores: Scores) -> Iterator[str]:
    for metric in (scores.distance, "accuracy", "precision", "recall"):
        means = scores.means(metric)
        if FLOOR not in means:
            continue
        real = means[FLOOR]
        generated = means.filter(_generators(scores))
        if scores.catalogue[metric].better == "lower":
            suspects = generated[generated < real]
        else:
            suspects = generated[generated > real + SHARE_MARGIN]
        if suspects.empty:
            continue
        decimals = scores.decimals(metric)
        listed = ", ".join(f"{name} ({number(mean, decimals)})" for name, mean in suspects.items())
        yield (
            f"{listed}: better than real images ({number(real, decimals)}) in {metric}. That is "
            "no merit: the samples may be copies, blurred or all alike, or the judge or the sample too weak. "
            "Look at the pictures."
        )


def _generators(scores: Scores) -> list[str]:
    """List the strategies and points that draw images, and that the answer may name."""
    return scores.best_first(scores.distance, [*scores.entries, *scores.contending_points])


def weak_judge(accuracy: float, classes: int) -> Iterator[str]:
    chance = 1 / classes
    if classes == 1:
        yield "There is one class only: nothing can be forgotten, and accuracy says nothing."
    elif not _is_above_chance(accuracy, classes):
        yield (
            f"The judge is near chance: it gets {accuracy:.0%} of real images right, where guessing gets {chance:.0%}. "
            "No score here can be trusted. Check the labels, raise judge.steps, or set judge.network."
        )


def collapsed_rewards(ddpo: pd.DataFrame) -> Iterator[str]:
    """Warn of each strategy whose reward in the last fifth of a task's epochs is well below that in the first."""
    falls = defaultdict(list)
    for (name, seed, task), epochs in ddpo.groupby(["strategy", "seed", "task"]):
        fifth = max(len(epochs) // 5, 1)
        start = epochs["reward"].head(fifth).mean()
        spread = epochs["reward_std"].head(fifth).mean()
        end = epochs["reward"].tail(fifth).mean()
        if start - end > max(DROP_SHARE * abs(start), DROP_SPREADS * spread, LEAST_DROP):
            falls[name].append(f"from {start:.2f} to {end:.2f} at task {task} of seed {seed}")
    for name, phrases in falls.items():
        yield f"{name}: the reward ends well below its start: {'; '.join(phrases)}. Lower the refiner's learning rate."


def unequal_terms(scores: Scores) -> Iterator[str]:
    for term in ("steps", "network", "sampler", "memory budget"):
        odd_ones = []
        for rivals in _rivals_in(scores, term):
            odd_ones += _minority(rivals)
        if odd_ones:
            listed = ", ".join(odd_ones)
            yield f"The strategies differ in their {term}, so the terms are not equal: {listed} against the rest."


def _rivals_in(scores: Scores, term: str) -> list[dict[str, object]]:
    """Group the strategies that should be equal in a term, each with its value of it."""
    groups: dict[str, dict[str, object]] = defaultdict(dict)
    for name, entry in scores.entries.items():
        if name in scores.ranked and term in entry.terms:
            # Steps are compared within a learner, since those of two cost different times.
            group = entry.learner if term == "steps" else "all"
            groups[group][name] = entry.terms[term]
    return list(groups.values())


def _minority(values: dict[str, object]) -> list[str]:
    """List the names whose value is not the commonest."""
    names_by_value = defaultdict(list)
    for name, value in values.items():
        names_by_value[repr(value)].append(name)
    _, *smaller_camps = sorted(names_by_value.values(), key=len, reverse=True)
    return [name for camp in smaller_camps for name in camp]


def unequal_memory(scores: Scores) -> Iterator[str]:
    """Warn of memories that hold more than the others' budget. DCM sets its own size, which no budget binds."""
    budgets = [scores.entries[name].terms.get("memory budget") for name in scores.ranked]
    budget = max((budget for budget in budgets if isinstance(budget, int)), default=None)
    if budget is None:
        return
    stored = scores.final("stored_images").groupby("strategy").max().filter(scores.ranked)
    over_budget = stored[stored > budget]
    if not over_budget.empty:
        listed = ", ".join(f"{name} {images:.0f}" for name, images in over_budget.items())
        yield (
            f"memory.budget is {budget} images, but some store more ({listed}), so the terms are not equal. "
            "Raise it, or lower memory.dcm.max_clusters."
        )


def unequal_time(scores: Scores) -> Iterator[str]:
    """Warn of unequal times between different learners on a stream, where time is what is held equal."""
    learners = {scores.entries[name].learner for name in scores.ranked}
    if not scores.is_stream or len(learners) < 2:
        return
    seconds = scores.means("train_seconds").filter(scores.ranked)
    usual = seconds.median()
    outliers = seconds[(seconds - usual).abs() > max(TIME_MARGIN * usual, LEAST_SECONDS)]
    if not outliers.empty:
        listed = ", ".join(f"{name} {taken:.0f} s" for name, taken in outliers.items())
        yield (
            f"Most learners took about {usual:.0f} s, but {listed}, so the terms are not equal. "
            "Set learners.steps_per_batch for this machine."
        )
