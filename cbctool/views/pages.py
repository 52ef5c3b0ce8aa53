"""HTML pages that need no network."""

import base64
from functools import cache
from importlib.resources import files
from io import BytesIO
from typing import Any

import jinja2
from markupsafe import Markup
from PIL import Image

from cbctool.text import printable, sentence
from cbctool.views.tables import shown


def data_uri(content: bytes, media: str) -> str:
    """A file inside a page."""
    return f"data:{media};base64,{base64.b64encode(content).decode()}"


def jpeg_uri(image: Image.Image) -> str:
    """A photo inside a page."""
    out = BytesIO()
    image.save(out, "JPEG", quality=80)
    return data_uri(out.getvalue(), "image/jpeg")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"shown": shown, "jpeg": jpeg_uri, "printable": printable, "sentence": sentence}
    environment.globals["shipped"] = lambda name: Markup((files(__package__) / name).read_text("utf-8"))
    return environment


def render(template: str, **values: Any) -> str:
    """A page in which all values are escaped."""
    return _environment().get_template(template).render(values)
