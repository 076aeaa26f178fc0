"""The shape at which the classifier sees a picture. A lesson and `classify` both go by it."""

from dataclasses import dataclass

from diffreplay.classify.summaries import Summaries
from diffreplay.config.data import ImageShape, Limits, Source
from diffreplay.data.decoding import DECODING_ERRORS, why_unreadable
from diffreplay.data.image_set import Pixels
from diffreplay.data.reading import UnreadablePicture, read_picture, why_too_large
from diffreplay.data.sizes import upright_size
from diffreplay.data.sources.base import Entry
from diffreplay.evaluation.fixed_features import FixedFeatures
from diffreplay.models.encoders import DINOV2_PATCH_SIDE

RANDOM_SIDE = 32
RANDOM_STEP = 4


@dataclass(frozen=True)
class View:
    """How pictures are resized for the classifier."""

    square: ImageShape
    step: int
    """The sides are multiples of this."""
    is_whole: bool
    """Whether a picture keeps its proportions at about the square's area. If not, it is fitted into the square."""
    source: Source

    @staticmethod
    def of(features: FixedFeatures, summaries: Summaries, source: Source) -> "View":
        """Give the view with which these summaries are made."""
        if features.is_pretrained:
            side = summaries.side
            step = DINOV2_PATCH_SIDE
        else:
            side = RANDOM_SIDE
            step = RANDOM_STEP
        if summaries.sees_whole:
            # Rounding leaves a sliver at most, which is better cut off than padded.
            source = source.model_copy(update={"fit": "crop"})
        return View(ImageShape(channels=features.channels, size=side), step, summaries.sees_whole, source)

    def read(self, entry: Entry) -> Pixels:
        """Return what the classifier sees of a picture, or raise UnreadablePicture."""
        limits = Limits()
        try:
            # Looking for a PNG's orientation decodes it, so its size is checked first.
            excess = why_too_large(entry, limits)
            if excess:
                raise UnreadablePicture(excess)
            shape = self.shape_of(entry)
        except DECODING_ERRORS as error:
            raise UnreadablePicture(why_unreadable(entry, error)) from None
        return read_picture(entry, shape, self.source, limits, is_hasty=True)

    def shape_of(self, entry: Entry) -> ImageShape:
        """Choose the shape to which this picture is resized."""
        if not self.is_whole:
            return self.square
        width, height = upright_size(entry)
        short_side, long_side = sorted((width, height))
        square_steps = self.square.side // self.step
        short_steps = max(round(square_steps * (short_side / long_side) ** 0.5), 1)
        long_steps = min(round(short_steps * long_side / short_side), square_steps**2)
        if width > height:
            return ImageShape.of(self.square.channels, height=short_steps * self.step, width=long_steps * self.step)
        return ImageShape.of(self.square.channels, height=long_steps * self.step, width=short_steps * self.step)
