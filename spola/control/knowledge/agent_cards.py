"""The text of the card that installs an agent: its permissions, and every line of its files."""

import difflib
import hashlib
import re

from config.agent_files import MANIFEST, PROMPT, Files, as_text
from config.agent_folders import Agent
from config.tables.workers import names
from store.agents import Origin

_EVERY_TOOL = "all but fetch, those of MCP servers included"
# Characters that a model reads but a screen hides, or that reorder or break a line.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u00ad\u200b\u2028-\u202e\u2060-\u206f\ufeff\U000e0000-\U000e01ef]"
    "|[\u200c-\u200f\ufe00-\ufe0f]{3,}"
)
_MOST_COMPARED = 3000  # Lines. A comparison can take quadratic time.


def visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: "".join(f"‹U+{ord(char):04X}›" for char in found[0]), text)


def source(origin: Origin) -> str:
    return f"{origin.location} at {origin.commit}" if origin.commit else f"the folder {origin.location}"


def permissions(agent: Agent) -> dict[str, str]:
    return {
        "description": agent.description,
        "model role": agent.model,
        "tools": _EVERY_TOOL if agent.tools is None else ", ".join(agent.tools),
        "hosts": ", ".join(agent.hosts) or "none of its own",
        "subscriptions": "; ".join(agent.subscriptions) or "none",
        "limits": ", ".join(f"{key} {value}" for key, value in agent.limits.items()) or "those of the settings",
        "skills": ", ".join(skill.name for skill in agent.skills) or "none",
    }


def widening(old: Agent, new: Agent) -> list[str]:
    """The permissions that the new version has and the old one lacked."""
    if new.tools is None:
        tools = [] if old.tools is None else [_EVERY_TOOL]
    else:
        tools = [tool for tool in new.tools if (tool == "fetch" if old.tools is None else not names(old.tools, tool))]
    gained = {
        "tools": tools,
        "hosts": [host for host in new.hosts if host not in old.hosts],
        "subscriptions": [pattern for pattern in new.subscriptions if pattern not in old.subscriptions],
        "model role": [f"{new.model}, in place of {old.model}"] if new.model != old.model else [],
        "limits": [
            f"{key} from {value} to {new.limits.get(key, 'that of the settings')}"
            for key, value in old.limits.items()
            if new.limits.get(key, float("inf")) > value
        ],
    }
    return [f"{what}: {', '.join(items)}" for what, items in gained.items() if items]


def content(agent: Agent, files: Files, origin: Origin, old: Agent | None, old_files: Files, edited: bool) -> str:
    """Each line from the agent's files gets a diff prefix, so that it cannot be mistaken for the card's own text."""
    parts = ["\n".join(f"{key}: {value}" for key, value in ({"from": source(origin)} | permissions(agent)).items())]
    if old:
        wider = "".join(f"\n  {line}" for line in widening(old, agent))
        parts.append(f"It asks for MORE than before:{wider}" if wider else "It asks for nothing more than before.")
    if edited:
        parts.append(f"The approved edits of {agent.name}'s prompt are carried over, or come back as a card.")
    paths = sorted({*files, *old_files}, key=lambda path: (path != PROMPT, path != MANIFEST, path))
    parts += [
        _change(path, old_files.get(path), files.get(path)) for path in paths if old_files.get(path) != files.get(path)
    ]
    return visible("\n\n".join(parts))


def _change(path: str, old: bytes | None, new: bytes | None) -> str:
    if new is None:
        return f"@@ {path} is removed"
    if (text := as_text(new)) is None:
        # A script with one invalid byte still runs, so the card must warn that the file was not shown.
        sha = hashlib.sha256(new).hexdigest()
        return f"@@ {path} is NOT TEXT, and cannot be shown: {len(new):,} bytes, SHA-256 {sha}"
    before, after = _lines(as_text(old or b"") or ""), _lines(text)
    if not before or len(before) + len(after) > _MOST_COMPARED:
        return "\n".join([f"@@ {path}{'' if old is None else ', in full'}", *(f"+{line}" for line in after)])
    diff = list(difflib.unified_diff(before, after, lineterm=""))[2:]
    return "\n".join([f"@@ {path} changes{'' if diff else ' only in its encoding or line ends'}", *diff])


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []
