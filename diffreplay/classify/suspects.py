"""The pictures of a lesson that look mislabelled. Their names may name people, so they are for the terminal alone."""

from collections.abc import Sequence

import numpy as np

from diffreplay.classify.calibration import HeldOut

# A picture at its own class's mean stands at 1, and one at another's at -1. Below this, it is suspect.
LOWEST_STANDING = -0.45


def mislabelled(held_out: HeldOut) -> dict[int, str]:
    """Name the class that each suspect looks like, by its row. The surest come first.

    A standing has no scale, so it still tells where so many labels are wrong that no answer is confident.
    """
    rows = np.arange(len(held_out.labels))
    guesses = held_out.logits.argmax(1)
    margins = held_out.logits[rows, held_out.labels] - held_out.logits[rows, guesses]
    centre_margins = held_out.logits_of_centres[rows, held_out.labels] - held_out.logits_of_centres[rows, guesses]
    standings = margins / centre_margins.clip(1e-9)
    worst_first: Sequence[int] = np.argsort(standings, kind="stable").tolist()
    return {row: held_out.names[guesses[row]] for row in worst_first if standings[row] < LOWEST_STANDING}
