"""Templates as responses."""

import zlib
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.responses import HTMLResponse

from spola.web.console import diffs, markup, wording

_HERE = Path(__file__).parent


def _stamp(content: str) -> str:
    return f"{zlib.crc32(content.encode()):x}"


@cache
def _static(name: str) -> str:
    return f"/static/{name}?v={_stamp((_HERE / 'static' / name).read_text(encoding='utf-8'))}"


_TEMPLATES = Environment(
    loader=FileSystemLoader(_HERE / "templates"), autoescape=True, undefined=StrictUndefined, trim_blocks=True,
    lstrip_blocks=True, auto_reload=False, finalize=lambda value: "" if value is None else value,
)  # fmt: skip
_TEMPLATES.globals |= {"static": _static}
_TEMPLATES.filters |= (
    {"stamp": _stamp, "unquote": unquote, "files": diffs.files, "marked": diffs.marked}
    | markup.FILTERS
    | wording.FILTERS
)


def render(template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    return HTMLResponse(_TEMPLATES.get_template(template).render(values).encode(errors="replace"), status)


def refusal(status: int, why: str) -> HTMLResponse:
    return render("refused.html", status, status=status, why=why)
