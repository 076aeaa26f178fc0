"""A selection rule for stored replay."""


def brightest(images, count, random):
    return (-images.pixels.mean((1, 2, 3))).argsort()[:count]
