from torch.nn import functional


def thickness(images, labels, context, most=6.0):
    """Reward each picture by the mean width of its strokes in pixels, up to `most`. This has no gradient."""
    ink = (images.mean(1) > 0).float()
    padded = functional.pad(ink, [1, 1, 1, 1])
    outline = padded.diff(dim=1).abs().sum((1, 2)) + padded.diff(dim=2).abs().sum((1, 2))
    # A long stroke has an outline of twice its length.
    widths = 2 * ink.sum((1, 2)) / outline.clamp(min=1)
    return widths.clamp(max=most)
