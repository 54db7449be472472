"""Which of a Worker's actions need a person."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from config.section import Section
from config.values import Duration, Folded
from config.workers import TOOLS, names

_LONGEST_WAIT = 365 * 86400


def _tool_pattern(pattern: str) -> str:
    if pattern == "report":
        raise ValueError("`report` cannot need approval, or a Worker could not end")
    if "__" not in pattern and not any(fnmatchcase(tool, pattern) for tool in TOOLS):
        raise ValueError(
            f"no tool matches {pattern!r}; the tools are {', '.join(TOOLS)}, and SERVER__TOOL for an MCP server's"
        )
    return pattern


def _command_pattern(pattern: str) -> str:
    if not pattern or set(pattern) & set(";&|<>()`'\"\n"):
        raise ValueError(f'{pattern!r} is not the plain words of one command; write it like "git push" or "rm -r*"')
    return " ".join(pattern.split())


class Approvals(Section):
    tools: tuple[Annotated[str, Folded, AfterValidator(_tool_pattern)], ...] = ()
    commands: tuple[Annotated[str, AfterValidator(_command_pattern)], ...] = ()
    expiry: Annotated[Duration, Field(le=_LONGEST_WAIT)] = 86400
    role: Annotated[Literal["member", "admin", "owner"], Folded] = "member"
    other_than_requester: bool = False

    def marks(self, tool: str) -> bool:
        return tool != "report" and names(self.tools, tool)
