"""Pictures as `src` attributes, so that a page is one file. They are most of its size."""

import base64
import io
import re
from urllib.parse import quote

from markupsafe import Markup
from matplotlib.figure import Figure
from PIL import Image

from diffreplay.report.plotting import saved

_PLAIN = ' <>"=/:;,()'


def svg_source(figure: Figure) -> Markup:
    """As text, which base64 would make a third longer. `'` and `&` are escaped, so no label can end the attribute."""
    one_line = re.sub(rb" *\n *", b" ", saved(figure, "svg"))
    return Markup(f"src='data:image/svg+xml,{quote(one_line, safe=_PLAIN)}'")


def webp_source(png: bytes) -> Markup:
    file = io.BytesIO()
    Image.open(io.BytesIO(png), formats=["PNG"]).save(file, "WEBP", quality=75, method=6)
    return Markup(f'src="data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"')
