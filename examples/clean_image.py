"""An objective: predict the clean image itself."""

from diffreplay.api import Objective


class CleanImage(Objective):
    def target(self, clean, noise, signal, spread):
        return clean

    def clean(self, noisy, prediction, signal, spread):
        return prediction
