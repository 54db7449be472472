"""The style that a page's own sheets and attributes give each element. Nothing is fetched."""

import re
import subprocess
import sys

import tinycss2  # type: ignore[import-untyped]

Style = dict[str, str]  # Values are in lower case, with no comments and no escapes.

MOST_SECONDS = 5
_MOST_MEMORY = 256 * 2**20
_LONG_NUMBER = re.compile(r"\d{100,}")  # Python refuses to convert a very long one.
# css_inline is native code with no limits of its own, and deep nesting crashes it. So it gets a process.
_INLINE = f"""
import css_inline, resource, sys
for kind, most in ((resource.RLIMIT_CPU, {MOST_SECONDS}), (resource.RLIMIT_DATA, {_MOST_MEMORY}), (resource.RLIMIT_CORE, 0)):
    resource.setrlimit(kind, (most, most))
html = sys.stdin.buffer.read().decode()
html = css_inline.inline(html, load_remote_stylesheets=False, media_type="screen", resolve_css_variables=True)
sys.stdout.buffer.write(html.encode()[: int(sys.argv[1])])
"""


def inlined(html: str, most_bytes: int) -> bytes | None:
    """The page as a browser parses it, with its sheets' rules in `style` attributes. None if that takes too much."""
    # With this attribute, a page could exempt an element from its own rules. In text, the reference reads the same.
    html = re.sub(r"(?i)(data)-(css-inline)", r"\1&#45;\2", html)
    command = [sys.executable, "-Ic", _INLINE, str(most_bytes)]
    done = subprocess.run(command, input=html.encode(errors="replace"), capture_output=True, check=False)
    return None if done.returncode else done.stdout


def style_of(attribute: str) -> Style:
    """The strongest declaration comes last, so that a shorthand and its parts can be told apart by order."""
    found = tinycss2.parse_blocks_contents(_LONG_NUMBER.sub("0", attribute), skip_comments=True)
    style: Style = {}
    for item in sorted((item for item in found if item.type == "declaration"), key=lambda item: item.important):
        style.pop(item.lower_name, None)
        try:
            style[item.lower_name] = " ".join(tinycss2.serialize(item.value).replace("/**/", " ").lower().split())
        except RecursionError:
            continue
    return style
