"""The shell of every HTML page: one file that needs no network, in which outside text stays text."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cachebench.reports.document import filled
from cachebench.reports.escaping import for_terminal

_TEMPLATES = files(__package__) / "templates"


def render_page(template: str, *, title: str, scripts: Sequence[str] = (), **context: Any) -> str:
    """Fill in a template that extends base.html. The browser runs page.js and `scripts`, and nothing else."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
    )
    environment.filters["filled"] = filled
    script = "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("page.js", *scripts))
    return environment.get_template(template).render(
        title=title,
        style=Markup((_TEMPLATES / "page.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **context,
    )


def _printable(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(for_terminal, value.split("\n")))
    return value
