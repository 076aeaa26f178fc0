"""Drawing classes by their names. A class that was merged from several has several labels, which take turns."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from diffreplay.data.image_set import ImageSet
from diffreplay.models.learner import require_few_enough


def taking_turns(pictures: Mapping[int, int], count: int) -> list[int]:
    """Give the label of each of so many samples, in proportion to the labels' pictures. More only adds to the end."""
    turns: list[int] = []
    taken = Counter[int]()
    for _ in range(count):
        turns.append(min(pictures, key=lambda label: (taken[label] + 0.5) / pictures[label]))
        taken[turns[-1]] += 1
    return turns


def drawn_by_name(
    draw: Callable[[dict[int, int]], ImageSet],
    classes: Mapping[int, str],
    pictures: Mapping[int, int],
    names: Sequence[str],
    per_class: int,
) -> ImageSet:
    """Draw so many images of each named class by `draw`, which takes a count for each label.

    All images of a class get its first label.
    """
    require_few_enough(len(names) * per_class)
    turns = []
    first_labels = {}
    for name in names:
        own = {label: pictures.get(label, 1) for label in classes if classes[label] == name}
        first_labels[next(iter(own))] = name
        turns += taking_turns(own, per_class) if len(own) > 1 else list(own) * per_class
    drawn = draw(dict(Counter(turns)))

    rows = np.empty(len(turns), np.intp)
    for label in drawn.names:
        rows[np.array(turns) == label] = drawn.indices_of(label)
    is_in_order = (rows == np.arange(len(rows))).all()
    pixels = drawn.pixels if is_in_order else drawn.pixels[rows]
    return ImageSet(pixels, np.repeat(list(first_labels), per_class), first_labels)
