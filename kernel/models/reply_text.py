"""Separates what a model says from the reasoning and the tool calls that many servers leave in its text.

A call that was written as text is never run, since it may only be quoted, and it is never posted.
"""

import json
import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import replace

from kernel.models.base import SILENCE, ToolSpec, as_object
from store.tasks.entries import Call, Reply

_NAMES = r"(?:\w{1,20}:)?(?:think|thinking|thoughts?|reasoning|scratchpad)"
_HARMONY = r"(?:<\|start\|>assistant\s*)?<\|channel\|>"
_OPENING = (
    rf"<{_NAMES}(?:\s[^<>\n]{{0,80}})?(?<!/)>|(?-i:\[THINK\])(?!\()|◁think▷|<\|begin_of_thought\|>"
    rf"|<\|START_THINKING\|>|<\|channel>thought|{_HARMONY}analysis"
)
_CLOSING = (
    rf"</{_NAMES}\s*>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|END_THINKING\|>|<channel\|>"
    rf"|{_HARMONY}final\s*(?:<\|constrain\|>\w+\s*)?<\|message\|>|<\|end\|>(?={_HARMONY}commentary)"
)
# Reasoning does not begin in the middle of a sentence, so an element there is one that the sentence speaks of.
_EXAMPLE = rf"(?<=[\w,] )<(?P<name>{_NAMES})>[^<\n]{{0,200}}</(?P=name)>"
_MARKER = re.compile(rf"{_EXAMPLE}|(?P<opening>{_OPENING})|(?P<closing>{_CLOSING})", re.IGNORECASE)
# Markdown's code: a fenced block, an indented one after a blank line, or a span.
_CODE = (
    r"^[ \t>]*(?P<fence>`{3,}+|~{3,}+)[^`\n]*\n(?s:.*?)(?:^[ \t>]*(?P=fence)|\Z)"
    r"|(?:(?<=\S\n\n)|(?<=\S\r\n\r\n))(?:(?: {4}|\t).*\n?)+|(?<!`)(?P<ticks>`++).+?(?<!`)(?P=ticks)(?!`)"
)
_MARKER_OR_CODE = re.compile(f"{_MARKER.pattern}|{_CODE}", re.IGNORECASE | re.MULTILINE)
# Harmony as a server gives it that drops the special tokens.
_BARE_HARMONY = re.compile(r"\Aanalysis.*?assistantfinal", re.DOTALL)
_END_TOKEN = re.compile(r"<\|(?:return|end)\|>\s*\Z")
# A sentence may speak of a marker without putting it in code.
_BEFORE_A_MENTION = re.compile(r"""(?:\b(?:an?|the|of|in|with|at|and|or|no|between) |(?<![^\s(])["'“‘(`]|<code>)\Z""")
_AFTER_A_MENTION = re.compile(r"""["'”’)`,.]|</code>| (?:tag|block|marker|token|element|section|and|or)s?\b""")
_GOES_ON = re.compile(r" [a-z]|s\b")
# The parameters of our own tools whose words people read. Files and commands are taken as they are given.
_POSTED = {"text", "title", "body", "comments", "brief", "reason", "why", "notes", "status", "opened", "closed"}
# What the chat templates of open models put around a call, where their server has failed to parse it.
_CALL_MARKUP = re.compile(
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


def answer_of(reply: Reply) -> Reply:
    return replace(reply, text=answer_in(reply.text), calls=tuple(map(_without_reasoning, reply.calls)))


def answer_in(text: str) -> str:
    """Text with no reasoning comes back unchanged."""
    rest, kept, start, position = _BARE_HARMONY.sub("", text), "", 0, 0
    markers = list(_MARKER.finditer(rest))
    # Reasoning need not be sound Markdown, so its end is found with no regard to code. It may speak of markers too.
    closings = [found for found in markers if found["closing"]]
    ends = [found.end() for found in closings if not _is_mentioned(found)] or [found.end() for found in closings[-1:]]
    while markers and (found := _MARKER_OR_CODE.search(rest, position)):
        position = found.end()
        if not (found["opening"] or found["closing"]) or _is_mentioned(found):
            continue
        if found["closing"]:  # The chat template opened it, so all before it is reasoning.
            kept, start = "", position
            continue
        end = ends[following] if (following := bisect(ends, position)) < len(ends) else None
        if _is_within_a_sentence(found) and (end is None or rest.find("`", position, end) >= 0):
            continue
        kept += rest[start : found.start()]
        start = position = end or len(rest)
    return text if not start and rest == text else _END_TOKEN.sub("", kept + rest[start:]).strip()


def _is_within_a_sentence(marker: re.Match[str]) -> bool:
    text, start = marker.string, marker.start()
    follows_words = text[max(start - 20, 0) : start].rpartition("\n")[2].strip()
    return bool(follows_words) and text[marker.end() : marker.end() + 1] in ("", " ")


def _is_mentioned(marker: re.Match[str]) -> bool:
    text, start = marker.string, marker.start()
    before = _BEFORE_A_MENTION.search(text[max(start - 10, 0) : start])
    after = _AFTER_A_MENTION.match(text, marker.end())
    spaced = text[start - 1 : start] == " " and text[marker.end() : marker.end() + 1] in ("", " ")
    mid_sentence = re.fullmatch(r"\w ", text[max(start - 2, 0) : start]) and _GOES_ON.match(text, marker.end())
    return bool((before and after) or (spaced and (before or after)) or mid_sentence)


def _without_reasoning(call: Call) -> Call:
    """The tools of MCP servers, named SERVER__TOOL, may mean anything by their parameters."""
    if "__" in call.name:
        return call
    given = as_object(call.arguments)
    posted = _posted(given)
    return call if posted == given else replace(call, arguments=json.dumps(posted, ensure_ascii=False))


def _posted(value: object, depth: int = 3) -> object:
    """`depth` reaches the body of a review's comment."""
    if isinstance(value, str):
        return answer_in(value)
    if isinstance(value, list) and depth:
        return [_posted(item, depth - 1) for item in value]
    if isinstance(value, dict) and depth:
        return {name: _posted(item, depth - 1) if name in _POSTED else item for name, item in value.items()}
    return value


def holds_call(text: str, tools: Sequence[ToolSpec]) -> bool:
    text = _NO_CALLS.sub("", text)
    whole = set(as_object(_FENCE.sub("", text)))
    last = set(as_object(found[1])) if (found := _LAST_OBJECT.search(text)) else whole
    # An answer may well end with an example such as {"id": 1}, which would fit a tool that requires nothing.
    return bool(_CALL_MARKUP.search(text)) or any(
        _is_call_of(text, tool) or _are_arguments_of(last if tool.schema.get("required") else whole, tool)
        for tool in tools
    )


def words_of(reply: Reply, tools: Sequence[ToolSpec]) -> str:
    """What a reply says to people. Empty if it makes a call, in any form, or is not whole."""
    if reply.calls or reply.ending != "complete" or holds_call(reply.text, tools):
        return ""
    text = _NO_CALLS.sub("", reply.text).strip()
    return "" if text == SILENCE else text


def _is_call_of(text: str, tool: ToolSpec) -> bool:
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


def _are_arguments_of(keys: set[str], tool: ToolSpec) -> bool:
    return bool(keys) and set(tool.schema.get("required", ())) <= keys <= tool.schema.get("properties", {}).keys()
