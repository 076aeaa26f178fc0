"""Pictures and users' text, in the forms that a page or a card can hold."""

import base64
import io
import re
from pathlib import PurePath

from PIL import Image


def webp_url(png: bytes) -> str:
    file = io.BytesIO()
    Image.open(io.BytesIO(png), formats=["PNG"]).save(file, "WEBP", quality=75, method=6)
    return f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"


def plain_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~!#])", r"\\\1", " ".join(text.split()))


def public_name(model: str) -> str:
    """A hub id as it is. Of a folder only the last part, since a card is shared and a path may name its owner."""
    return plain_markdown(model if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@.+)?", model) else PurePath(model).name)
