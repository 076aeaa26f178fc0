"""Finding samples that are near copies of real pictures, though perhaps mirrored or shifted."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor

from diffreplay.data.image_set import Pixels, rows_of
from diffreplay.data.preparing import identity
from diffreplay.evaluation.metrics import nearest_pixel_distance

# A sample is a near copy if it is this many times nearer to a picture than the pictures usually are to each other.
COPY_RATIO = 2.5
# A copy is found if it is shifted by up to this many pixels or latents each way, and by an eighth of its side at most.
SHIFT = 3
PICTURES_FOR_THE_USUAL, USUAL_FOR_ONE_PICTURE = 32, 0.25


def near_copies(samples: Pixels, pictures: Pixels) -> np.ndarray:
    """Pictures that are shifts of one another would hide a copy among the shifted, so it is also sought in place."""
    places = dict(sorted((identity(pixels), place) for place, pixels in enumerate(pictures)))
    distinct, drawn = torch.from_numpy(rows_of(pictures, np.array(list(places.values())))), torch.from_numpy(samples)
    shift = min(SHIFT, min(samples.shape[2:]) // 8)
    return (_are_near(drawn, distinct, 0, [False]) | _are_near(drawn, distinct, shift, [False, True])).numpy()


def _are_near(samples: Tensor, pictures: Tensor, shift: int, mirrorings: Sequence[bool]) -> Tensor:
    def window(images: Tensor, down: int, across: int) -> Tensor:
        return images[..., down : images.shape[-2] - 2 * shift + down, across : images.shape[-1] - 2 * shift + across]

    def nearest(images: Tensor, *among: Tensor) -> Tensor:
        moves = list(product(mirrorings, range(2 * shift + 1), range(2 * shift + 1)))
        views = torch.cat(
            [window(images.flip(3) if mirror else images, down, across) for mirror, down, across in moves]
        )
        distances = [nearest_pixel_distance(views, window(others, shift, shift)) for others in among if len(others)]
        return torch.cat(distances).view(-1, len(images)).amin(0)

    probes = range(min(len(pictures), PICTURES_FOR_THE_USUAL)) if len(pictures) > 1 else ()
    usual = [nearest(pictures[[index]], pictures[:index], pictures[index + 1 :]) for index in probes]
    return COPY_RATIO * nearest(samples, pictures) < (torch.cat(usual).median() if usual else USUAL_FOR_ONE_PICTURE)
