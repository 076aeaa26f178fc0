"""A class is known by its name alone, so a name that may mislead is refused until the user says what is meant."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from diffreplay.data.sources.base import ImageSource
from diffreplay.errors import DiffreplayError


def check_names(used: Sequence[str], reader: ImageSource, inherited: Collection[str], given: Mapping[str, str]) -> None:
    """`inherited` are the classes of the model that is continued. What the user has named in `given` is as meant."""
    chosen = set(given.values())
    if not reader.numbers_are_names and (
        numbers := [name for name in used if name.isdigit() and name in inherited and name not in chosen]
    ):
        raise DiffreplayError(
            f"data: these classes have only numbers, and the model has classes of those numbers: {', '.join(numbers)}. "
            f"If they are new classes, name them: {_setting({name: 'name of ' + name for name in numbers})}\n"
            f"  If they are the model's, say so: {_setting({name: name for name in numbers})}"
        )
    # A name that the model has is settled, and of two new spellings the first is proposed.
    own = list(reader.classes().values())
    spellings, alike = _grouped([*inherited, *own], _spelling), dict[str, str]()
    # Tools put a count or a rank before a name, which changes over time. Side by side, 30_mph and 50_mph differ.
    earlier, now = _grouped(inherited, _unnumbered), _grouped({*inherited, *own}, _unnumbered)
    for name in (name for name in own if name not in inherited and name not in chosen):
        first, *_ = group = spellings[_spelling(name)]
        if first != name and any(each in used for each in group):
            alike[name] = first
        elif name in used and len(now[key := _unnumbered(name)]) == 2 and earlier[key] and earlier[key][0] not in own:
            alike[name] = earlier[key][0]
    if alike:
        pairs = [f"{name!r} and {other!r}" + " of the model" * (other in inherited) for name, other in alike.items()]
        raise DiffreplayError(
            f"data: these may each be one class in two spellings: {'; '.join(pairs)}. "
            f"If so, spell them alike, or set {_setting(alike)}\n"
            f"  If they are different classes, say so: {_setting({name: name for name in alike})}"
        )


def _spelling(name: str) -> str:
    """Less its case and what parts its words. A letter by itself keeps its case: a and A are different shapes."""
    name = unicodedata.normalize("NFKC", name).strip()
    name = re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)|(?<=\w)[\s_-]+(?=[^\W\d])", "", name)
    return name if len(name) == 1 else name.casefold()


def _unnumbered(name: str) -> str:
    return _spelling(re.sub(r"^\d+[\s_.-]+(?=[^\W\d_])", "", name))


def _grouped(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return groups


def _setting(names: Mapping[str, str]) -> str:
    return f"data: {{class_names: {json.dumps(names, ensure_ascii=False)}}}"
