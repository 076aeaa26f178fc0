"""A metric: whether the strokes are as heavy as real ones."""


def ink_error(samples, real):
    return abs(samples.pixels.mean() - real.pixels.mean()) / 255
