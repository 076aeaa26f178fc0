"""What the scores say, in sentences. Every figure in one is a mean over the same seeds."""

from collections.abc import Iterable
from typing import NamedTuple

from diffreplay.report.catalogue import CLASSIFIER_SECONDS, EARLIEST_RECALL
from diffreplay.report.rounding import difference_as_printed, interval, number
from diffreplay.report.sanity_checks import LEAST_RECALL, has_learned
from diffreplay.report.scores import Scores
from diffreplay.report.significance import CONFIDENCE, paired


class Answer(NamedTuple):
    """One paragraph at the top of a report."""

    heading: str
    sentences: list[str]
    names: list[str]
    """The strategies or points that it is about, with the best first."""


def verdicts(scores: Scores) -> list[Answer]:
    """Give the report's answer: the best of each kind, among the strategies and the points of their sweeps."""
    everyone = [*scores.entries, *scores.contending_points]
    upper_bounds = [name for name in everyone if scores.entries[scores.strategy_of(name)].is_upper_bound]
    contenders = [name for name in everyone if name not in upper_bounds]
    storing = [name for name in contenders if scores.stores_images(name)]
    not_storing = [name for name in contenders if not scores.stores_images(name)]
    classifiers = [name for name in everyone if scores.strategy_of(name) in scores.classifiers]

    without_images = _best_of(scores, "Without stored images", scores.distance, not_storing)
    with_images = _best_of(scores, "With stored images", scores.distance, storing)
    answers = [without_images]
    if without_images and any(scores.grows(name) for name in without_images.names):
        of_fixed_size = [name for name in not_storing if not scores.grows(name)]
        answers.append(_best_of(scores, "In one network of fixed size", scores.distance, of_fixed_size))
    answers.append(with_images)
    winners = [answer.names[0] for answer in (without_images, with_images) if answer]
    if len(winners) == 2 and any(has_learned(scores, scores.distance, name) for name in winners):
        answers.append(_between_the_two_kinds(scores, winners))
    answers.append(_best_of(scores, "With all images", scores.distance, upper_bounds))
    answers.append(_best_of(scores, "Of the classifiers", "accuracy", classifiers))
    answers.append(_best_of(scores, "Classifying, without stored images", "incremental_accuracy", not_storing))
    if scores.is_stream:
        answers.append(_best_of(scores, "Keeping the earliest classes", EARLIEST_RECALL, contenders))
    return [answer for answer in answers if answer is not None]


def leading_strategies(scores: Scores, answers: Iterable[Answer]) -> set[str]:
    """Collect the strategies that the answers name, or name a point of. The page shows these at first."""
    return {scores.strategy_of(name) for answer in answers for name in answer.names}


def _best_of(scores: Scores, heading: str, metric: str, names: list[str]) -> Answer | None:
    """Hold a contest of the strategies among these, and the best point of each that has a better one."""
    # A sweep's own answer has the rest of its points.
    best_by_strategy: dict[str, str] = {}
    for name in scores.best_first(metric, names):
        best_by_strategy.setdefault(scores.strategy_of(name), name)
    strategies = [name for name in names if name in scores.entries]
    better_points = [name for name in best_by_strategy.values() if name not in strategies]
    return contest(scores, heading, metric, [*strategies, *better_points])


def _between_the_two_kinds(scores: Scores, winners: list[str]) -> Answer:
    sentences = []
    for metric in (scores.distance, f"old_{scores.distance}", "incremental_accuracy"):
        if all(name in scores.means(metric) for name in winners):
            first, second = scores.best_first(metric, winners)
            sentences.append(lead(scores, metric, first, second))
    return Answer("Between the two kinds", sentences, [])


def contest(scores: Scores, heading: str, metric: str, candidates: Iterable[str]) -> Answer | None:
    """Name the best, and all that the seeds cannot separate from it. There is no answer if none can compete."""
    names = [name for name in scores.best_first(metric, candidates) if name not in scores.lacking_seeds]
    if not names:
        return None
    best, *others = names
    if not any(has_learned(scores, metric, name) for name in names):
        opening = "None has learned the classes, so none is the best." if others else "It has not learned the classes."
        return Answer(heading, [opening, *(_standing(scores, metric, name) for name in names)], names)
    if not others:
        return Answer(heading, [_standing(scores, metric, best)], [best])

    tied = [name for name in others if not paired(scores.final(metric), best, name).is_decided]
    leaders = [best, *tied]
    sentences = [_who_leads(scores, leaders)]
    sentences += [_standing(scores, metric, name) for name in leaders]
    sentences.append(lead(scores, metric, best, others[0]))
    return Answer(heading, sentences, leaders)


def _who_leads(scores: Scores, leaders: list[str]) -> str:
    if len(leaders) == 1:
        return f"{leaders[0]} is the best."
    if len(scores.seeds) == 1:
        return f"{leaders[0]} is ahead, but one seed cannot confirm that."
    return f"The {len(scores.seeds)} seeds cannot separate {', '.join(leaders[:-1])} and {leaders[-1]}."


def _standing(scores: Scores, metric: str, name: str) -> str:
    """Say what a strategy has scored, and at what cost."""
    metrics = [metric]
    if metric == scores.distance:
        metrics += [f"old_{metric}", f"new_{metric}", "recall"]
    known = [shown for shown in metrics if name in scores.means(shown)]
    figures = ", ".join(f"{scores.catalogue[shown].words} {printed_mean(scores, shown, name)}" for shown in known)

    time = f"{printed_mean(scores, 'train_seconds', name)} minutes"
    if "incremental" in metric:
        time += f" (and {printed_mean(scores, CLASSIFIER_SECONDS, name)} for the classifier)"
    return f"{name} has {figures}, for {time} and {printed_mean(scores, 'memory_bytes', name)} KB."


def lead(scores: Scores, metric: str, first: str, second: str) -> str:
    """Say how far the first is ahead of the second, and whether that is clear."""
    description = scores.catalogue[metric]
    decimals = scores.decimals(metric)
    first_mean = printed_mean(scores, metric, first)
    second_mean = printed_mean(scores, metric, second)
    if description.better == "higher":
        difference = paired(scores.final(metric), first, second)
        gap = difference_as_printed(first_mean, second_mean, difference, decimals)
    else:
        difference = paired(scores.final(metric), second, first)
        gap = difference_as_printed(second_mean, first_mean, difference, decimals)
    if first_mean == second_mean and not difference.is_decided:
        return f"{first} and {second} have the same {description.words}."

    figures = f"{first_mean} against {second_mean}"
    if difference.has_interval:
        figures += f"; {CONFIDENCE:.0%} interval {interval(difference, decimals)}"
    if not difference.is_decided:
        verdict = "undecided"
    elif scores.means("recall").filter([first, second]).max() < LEAST_RECALL:
        verdict = "the recall of both is about 0, so that says little"
    else:
        verdict = "a clear lead"
    return f"In {description.words}, {first} leads {second} by {gap} ({figures}): {verdict}."


def printed_mean(scores: Scores, metric: str, name: str) -> str:
    """Format a strategy's final mean in the unit in which the metric is shown."""
    return number(scores.means(metric)[name] / scores.catalogue[metric].unit, scores.decimals(metric))
