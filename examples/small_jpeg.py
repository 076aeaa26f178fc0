import io

import torch
from torchvision.transforms.functional import to_pil_image


def compressibility(images, labels, context, quality=95):
    """Reward each picture by the size of its JPEG file in kB, negated, as Black et al. (2023) do."""
    sizes = []
    for image in images.cpu():
        file = io.BytesIO()
        to_pil_image((image.clamp(-1, 1) + 1) / 2).save(file, "JPEG", quality=quality)
        sizes.append(file.tell() / 1000)
    return -torch.tensor(sizes, device=images.device)
