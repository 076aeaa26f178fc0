"""What a lesson says of its classes: the table, the verdict and the advice, for the terminal, the page and the card."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from diffreplay.classify.summaries import Threshold
from diffreplay.config.strategies import BUILT_IN
from diffreplay.core.errors import printable
from diffreplay.report.cells import Cell, Table, summary
from diffreplay.storage.model_folder import Manifest

ClassFacts = dict[str, Any]
Classes = Mapping[str, ClassFacts]
"""What is known of each class, by its name, as `Lesson.classes` gives it."""

NEAR_THE_LIMIT = 0.75
FAILURES = ("slipped", "not_learned")
_HIGHER_IS_BETTER = "\xa0↑"
_COLUMNS = {
    "lesson": "The last lesson that brought pictures of it. 0 is a checkpoint from elsewhere.",
    "pictures": "How many it has been taught from in all.",
    "then\xa0↑": "How like its real pictures its samples were when it was taught: 0 is noise, and 1 is those pictures.",
    "now\xa0↑": "The same likeness now. Higher is better.",
    "drift": "How far its samples have moved since, in units of the variance of its pictures.",
    "drift ÷ limit": "Above 1, the class has slipped.",
    "told apart": "The share of its pictures that the classifier named rightly, by cross-validation in its lesson.",
    "status": "slipped: no longer drawn as it was. not_learned: never drawn well. unscored: too few pictures to tell.",
}
_LEGEND = (
    "then, now: likeness to the real pictures, from 0 for noise to 1. A class slips when drift ÷ limit is above 1."
)
_HEADINGS = {"slipped": "Slipped", "not_learned": "Not learned", "unscored": "Too few pictures to score"}
_TO_LEARN_BETTER = (
    "Teach again with more pictures, which allow a longer training, or with more --minutes or train.steps if those cut "
    "it short."
)


def with_status(classes: Classes, status: str) -> list[str]:
    return [name for name, facts in classes.items() if facts["status"] == status]


def class_table(classes: Classes) -> Table:
    return Table("", list(_COLUMNS), {name: _row(facts) for name, facts in classes.items()}, _COLUMNS, "class")


def _row(facts: ClassFacts) -> list[Cell]:
    counts = [Cell(str(facts[key]), facts[key]) for key in ("taught_in", "pictures")]
    values = [facts["likeness_then"], facts["likeness"], facts["drift"], _drift_over_limit(facts), facts["told_apart"]]
    scores = [summary(pd.Series([value], dtype=float), 2) for value in values]
    status = Cell(facts["status"], shade=0.5 if facts["status"] in FAILURES else 0.0)
    return [*counts, *scores, status]


def _drift_over_limit(facts: ClassFacts) -> float | None:
    return facts["drift"] / facts["drift_limit"] if facts["drift_limit"] else None


def table_as_text(classes: Classes) -> str:
    rows = {printable(name): [cell.text for cell in _row(facts)] for name, facts in classes.items()}
    titles = [title.removesuffix(_HIGHER_IS_BETTER) for title in _COLUMNS]
    return f"{pd.DataFrame.from_dict(rows, 'index', columns=titles).to_string()}\n{_LEGEND}"


def verdict(classes: Classes) -> str:
    sentences = []
    if not any(facts["status"] in FAILURES for facts in classes.values()):
        sentences.append("No class has slipped.")
    for status, heading in _HEADINGS.items():
        names = with_status(classes, status)
        if names:
            sentences.append(f"{heading}: {', '.join(names)}.")
    return " ".join(sentences)


def thresholds_in_words(thresholds: Sequence[Threshold]) -> list[str]:
    return [
        f"From a confidence of {confidence:.3f}, {accuracy:.0%} of the classifier's answers are right, and {share:.0%} "
        "of the last lesson's pictures reach that."
        for accuracy, confidence, share in thresholds
    ]


def advice(classes: Classes, scores: pd.DataFrame, manifest: Manifest) -> list[str]:
    """Say of the classes that have failed how badly, the likely cause, and what to do: one text for each remedy."""
    first_slips = scores.query("metric == 'slipped' and value > 0").groupby("class")["lesson"].min()
    findings_by_remedy = defaultdict[str, list[str]](list)
    for name, facts in classes.items():
        if facts["status"] == "not_learned":
            findings_by_remedy[_TO_LEARN_BETTER].append(f"'{name}' is poor")
        elif facts["status"] == "slipped":
            times = _drift_over_limit(facts)
            how_far = f"{times:.1f} times as far as its limit" if times else "far"
            remedy = _remedy_for_slip(manifest, first_slips[name], facts["taught_in"])
            findings_by_remedy[remedy].append(f"'{name}' has drifted {how_far}")
    return [f"{'; '.join(findings)}. {remedy}" for remedy, findings in findings_by_remedy.items()]


def cautions(classes: Classes) -> list[str]:
    """Name the classes that have not slipped, but may in the next lesson."""
    texts = []
    for name, facts in classes.items():
        share = _drift_over_limit(facts) or 0
        if facts["status"] not in FAILURES and share >= NEAR_THE_LIMIT:
            texts.append(f"'{name}' has drifted {share:.0%} of the way to its limit. Look at it before you go on.")
    return texts


class NextStep(NamedTuple):
    purpose: str
    command: str


def next_step(classes: Classes, manifest: Manifest) -> NextStep:
    """Give the command that the user most likely wants next. Its words in capitals are theirs to fill in."""
    if with_status(classes, "slipped") and manifest.made_from and manifest.strategy != "experts":
        start = shlex.quote(manifest.made_from)
        command = f"diffreplay learn PICTURES --from {start} --out NEW_FOLDER --strategy experts"
        return NextStep("To teach this lesson again, so that no earlier class changes:", command)
    start = shlex.quote(manifest.name or "THIS_FOLDER")
    return NextStep("To teach the next lesson:", f"diffreplay learn NEW_PICTURES --from {start} --out NEW_FOLDER")


def _remedy_for_slip(manifest: Manifest, slipped_in: int, taught_in: int) -> str:
    if slipped_in < manifest.lesson:
        return f"That began in lesson {slipped_in}. Add pictures of the class to the next lesson."
    if taught_in == manifest.lesson:
        return "The new pictures may be unlike the earlier ones. Check that they are of this class."
    again = f"Teach this lesson again from {manifest.made_from or 'the folder before it'}"
    by_experts = "--strategy experts, which changes no class that the lesson has no pictures of"
    strategy = BUILT_IN.get(manifest.strategy)
    if strategy and strategy.replay == "none" and strategy.adapter == "none":
        return f"{manifest.strategy} rehearses no earlier class. {again}, with {by_experts}."
    return f"Small errors add up as a model rehearses. {again}, with some pictures of it added, or with {by_experts}."
