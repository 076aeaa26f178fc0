"""Pictures as data URLs, so that a page is one file. They are most of its size."""

import base64
import io

from PIL import Image


def webp_url(png: bytes) -> str:
    file = io.BytesIO()
    Image.open(io.BytesIO(png), formats=["PNG"]).save(file, "WEBP", quality=75, method=6)
    return f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"
