"""The error that a user can act on."""

import difflib
from collections.abc import Iterable


class DiffreplayError(Exception):
    """Something is wrong with the settings, the data or a user's function. It is shown without a traceback."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a mistyped one, or else lists them."""
    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else '.'}"
