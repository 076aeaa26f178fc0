"""What the stage time_lesson writes, and a lesson plans its minutes by."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from diffreplay.config.base import Settings
from diffreplay.storage.model_folder import SAMPLES_SCORED


class Pace(Settings):
    """The seconds that each kind of work was measured to take."""

    step: PositiveFloat
    evaluation: NonNegativeFloat
    """One pass of one image through the network, while it is drawn."""
    features: NonNegativeFloat
    """Finding the features of one image."""
    decoding: NonNegativeFloat
    """Turning one image into a picture."""
    steps_between_looks: PositiveFloat
    samples_scored: PositiveInt = SAMPLES_SCORED
