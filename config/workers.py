"""The [workers] table: where Workers run, and their limits."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from config.section import Section
from config.values import Count, Duration, Folded, Size

EnvironmentName = Literal["bubblewrap", "ssh", "container", "unconfined"]
TOOLS = (
    "shell", "wait_command", "read_file", "write_file", "edit_file", "open_pull_request", "report", "reply", "hand_back",
    "submit_review", "rerun_ci", "subscribe", "recall", "spawn", "message_worker", "stop_worker", "delegate", "fetch",
    "skill", "review", "file_artifact",
)  # fmt: skip


def _known_tool(name: str) -> str:
    if name not in TOOLS and "__" not in name:
        raise ValueError(
            f"there is no tool {name!r}; the tools are {', '.join(TOOLS)}, and SERVER__TOOL for an MCP server's"
        )
    return name


def _enough_memory(size: int) -> int:
    """A bare number is bytes, so `memory = 4` would end every command."""
    if size < 16 * 2**20:
        raise ValueError('is too small to run a command; write it with its unit, like "4GB"')
    return size


WorkerTool = Annotated[str, Folded, AfterValidator(_known_tool)]


def names(patterns: tuple[str, ...], tool: str) -> bool:
    """`tracker__*` stands for all the tools of that MCP server."""
    return any(fnmatchcase(tool.lower(), pattern) for pattern in patterns)


class Workers(Section):
    concurrency: Count = 5
    environment: Annotated[EnvironmentName, Folded] = "bubblewrap"
    allow_hosts: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    memory: Annotated[Size, AfterValidator(_enough_memory)] | None = None  # Unset means half of the machine's.
    context: Annotated[Count, Field(ge=4000)] = 128_000
    iterations: Count = 100
    time: Duration = 3600
    tree_size: Size = 2**30
    ignored_size: Size = 10 * 2**30
    allow_tools: tuple[WorkerTool, ...] | None = None
    deny_tools: tuple[WorkerTool, ...] = ()
    command_timeout: Duration = 3600
    yield_after: Duration = 300
    children: Count = 10  # For each Worker, ended ones included.
    depth: Count = 2  # Generations under the Worker that the Router starts.

    def allows(self, tool: str) -> bool:
        """A Worker can always report, or it could not end."""
        return tool == "report" or (
            not names(self.deny_tools, tool) and (self.allow_tools is None or names(self.allow_tools, tool))
        )
