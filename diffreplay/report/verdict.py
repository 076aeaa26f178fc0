"""What the scores say, in sentences."""

from collections.abc import Iterator

from diffreplay.report.cells import number
from diffreplay.report.sanity_checks import LEAST_RECALL
from diffreplay.report.scores import CONFIDENCE, Scores, paired


def verdicts(scores: Scores) -> Iterator[tuple[str, str]]:
    """Each has a heading."""
    entries, bests = scores.entries, []
    contenders = [name for name in scores.ranked if not entries[name].is_upper_bound]
    for heading, stores in (("Without stored images", False), ("With stored images", True)):
        if names := [name for name in contenders if entries[name].stores_images == stores]:
            best, *rest = names
            bests.append(best)
            standing = "ranks first" if rest else "is the only one"
            baseline = [_contest(scores, scores.distance, best, rest[0])] if rest else []
            yield heading, " ".join([f"{best} {standing}: {_scores(scores, best)}, {_cost(scores, best)}.", *baseline])
        elif contenders:
            yield heading, "No such strategy ran."
    if len(bests) == 2:
        overall = f"Over all classes, {_contest(scores, scores.distance, *bests)}"
        old = f"old_{scores.distance}"
        on_old = [f"On the old tasks alone, {_contest(scores, old, *bests)}"] if old in scores.measured else []
        yield "Between those two", " ".join([overall, *on_old])
    for name in (name for name in scores.ranked if entries[name].is_upper_bound):
        yield "The upper bound", f"{name} keeps every image: {_scores(scores, name)}, {_cost(scores, name)}."
    for best in scores.classifiers[:1]:
        baseline = [_contest(scores, "accuracy", best, other) for other in scores.classifiers[1:2]]
        first = f"{best} ranks first: accuracy {_mean(scores, 'accuracy', best)}, {_cost(scores, best)}."
        yield "Of the classifiers", " ".join([first, *baseline])


def _mean(scores: Scores, metric: str, name: str) -> str:
    entry = scores.catalogue[metric]
    return number(scores.final(metric)[name].mean() / entry.unit, entry.decimals)


def _has(scores: Scores, metric: str, name: str) -> bool:
    return name in scores.final(metric).index


def _scores(scores: Scores, name: str) -> str:
    distance = scores.distance
    text = f"{distance} {_mean(scores, distance, name)}"
    if _has(scores, f"old_{distance}", name):
        old, new = (_mean(scores, f"{age}_{distance}", name) for age in ("old", "new"))
        text += f" (old tasks {old}, newest {new})"
    others = [
        f"{metric} {_mean(scores, metric, name)}" for metric in ("accuracy", "recall") if _has(scores, metric, name)
    ]
    return ", ".join([text, *others])


def _cost(scores: Scores, name: str) -> str:
    return f"for {_mean(scores, 'train_seconds', name)} minutes and {_mean(scores, 'memory_bytes', name)} KB"


def _contest(scores: Scores, metric: str, first: str, second: str) -> str:
    entry, values = scores.catalogue[metric], scores.final(metric)
    values = values if entry.better == "higher" else -values
    if not (lead := paired(values, first, second)).seeds:
        return f"{first} and {second} share no seed, so that is undecided."
    if lead.mean == 0:
        return f"{first} and {second} have the same score."
    if lead.mean < 0:
        first, second, lead = second, first, paired(values, second, first)
    claim = f"{first} leads {second} by {number(lead.mean, entry.decimals)}"
    if not lead.has_interval:
        return f"{claim}, on {'one seed' if lead.seeds == 1 else f'each of {lead.seeds} seeds'}: undecided."
    low, high = (number(end, entry.decimals) for end in (lead.low, lead.high))
    interval = f"{CONFIDENCE:.0%} interval {low} to {high}, {lead.seeds} seeds"
    if not lead.is_decided:
        return f"{claim} ({interval}): undecided."
    if scores.final("recall").groupby("strategy").mean().filter([first, second]).max() < LEAST_RECALL:
        return f"{claim} ({interval}), but the recall of both is about 0, so that says little."
    return f"{claim} ({interval}): a clear lead."
