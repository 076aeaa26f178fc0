"""The names in a run's `strategy` column.

One is a strategy, such as `finetune`, or the floor, which is real images scored as if they were samples. A point of
a sweep adds each changed setting to such a name, as in `finetune@train.steps=800@sampler.steps=4`.
"""

from diffreplay.config.sweeps import MARK

FLOOR = "real"
# The owner of the work that serves several strategies.
SHARED = "shared"


def is_swept(name: str) -> bool:
    return MARK in name


def unswept(name: str) -> str:
    """Return the name without the changes of any sweep."""
    return name.partition(MARK)[0]


def changes_in(name: str) -> set[str]:
    """Return the changes that a sweep has added to the name, such as `train.steps=800`."""
    return set(name.split(MARK)[1:])


def is_floor(name: str) -> bool:
    """Tell whether this is the run's floor, or one that a sweep has scored in another way."""
    return unswept(name) == FLOOR


def changes_in_short(name: str) -> str:
    """Return only what a sweep has changed, each setting by the last part of its key: `steps=800, eta=0`."""
    changes = (change.partition("=") for change in name.split(MARK)[1:])
    return ", ".join(f"{key.rpartition('.')[2]}={value}" for key, _, value in changes)


def in_words(name: str) -> str:
    """Return the name as a reader is shown it, with commas between a sweep's changes."""
    return name.replace(MARK, ", ")
