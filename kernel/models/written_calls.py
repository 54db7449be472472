"""Tool calls that a model wrote as text. They are never run, since they may only be quoted, and never posted."""

import re
from collections.abc import Sequence

from kernel.models.base import SILENCE, ToolSpec, as_object
from store.tasks.entries import Reply

# What the chat templates of open models put around a call, where their server has failed to parse it.
_MARKUP = re.compile(
    r"</?(?:\w+:)?(?:tool_calls?|tool_use|tool_code|use_tool|function_calls?)>|<function=|<(?:\w+:)?invoke name="
    r"|\[TOOL_(?:CALLS?|REQUEST)]|<\|channel\|>commentary"
    r"|<[|｜]\s*(?:python_tag|tool[_▁]call|DSML)|\bto=functions\.|```tool_(?:code|call)"
    r"""|["'](?:name|tool)["']\s*:\s*["'][\w.]+["']\s*,\s*["'](?:(?:arguments|parameters)["']|(?:args|input)["']\s*:\s*\{)"""
    r"""|["']trigger["']\s*:\s*["']trg_""",
    re.IGNORECASE,
)
_NO_CALLS = re.compile(r"<tool_call>\s*(?:\[\s*]\s*)?(?:</tool_call>|$)")
# A JSON object that ends a text, on lines of its own.
_LAST_OBJECT = re.compile(r"(?:^|```\w*\s?)(\{[^{}]*})\s*(?:```\s*)?\Z", re.MULTILINE)
_FENCE = re.compile(r"^\s*```\w*|```\s*$")


def holds_one(text: str, tools: Sequence[ToolSpec]) -> bool:
    text = _NO_CALLS.sub("", text)
    whole = set(as_object(_FENCE.sub("", text)))
    last = set(as_object(found[1])) if (found := _LAST_OBJECT.search(text)) else whole
    # An answer may well end with an example such as {"id": 1}, which would fit a tool that requires nothing.
    return bool(_MARKUP.search(text)) or any(
        _names(text, tool) or _fits(last if tool.schema.get("required") else whole, tool) for tool in tools
    )


def words_of(reply: Reply, tools: Sequence[ToolSpec]) -> str:
    """What a reply says to people. Empty if it makes a call, in any form, or is not whole."""
    if reply.calls or reply.ending != "complete" or holds_one(reply.text, tools):
        return ""
    text = _NO_CALLS.sub("", reply.text).strip()
    return "" if text == SILENCE else text


def _names(text: str, tool: ToolSpec) -> bool:
    name = re.escape(tool.name)
    parameter = "|".join(map(re.escape, tool.schema.get("properties", {}))) or "(?!)"
    forms = (
        rf"""\b{name}\(\s*\{{?\s*["']?(?:{parameter})["']?\s*[=:]""",  # shell(command="ls")
        rf"""^[ \t`]*{name}\(\s*["']""",  # shell("ls")
        rf"""\b{name}\W{{0,20}}\{{\s*["'](?:{parameter})["']\s*:""",  # shell {"command": "ls"}
        rf"""["'](?:name|tool|tool_name|function|action)["']\s*:\s*["'](?:functions\.)?{name}["']""",
        rf"<{name}(?:>\s*<(?:{parameter})>|\s+(?:{parameter})=)",  # <shell><command>ls</command></shell>
        rf"""<\w+ name=["']{name}["']""",  # <tool name="shell">
        rf"""\b{name}(?: with)? (?:{parameter})=["']""",  # shell command="ls"
        rf"^(?i:action|tool): *{name}\s*$",
    )
    return bool(re.search("|".join(forms), text, re.MULTILINE))


def _fits(keys: set[str], tool: ToolSpec) -> bool:
    """They are the arguments of a call, without its name."""
    return bool(keys) and set(tool.schema.get("required", ())) <= keys <= tool.schema.get("properties", {}).keys()
