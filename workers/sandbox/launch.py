"""How one kind of environment is started."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from workers.sandbox.proxy import Proxy

# A program comes on standard input, so that no process list shows it and no mount is needed for it.
LOADER = ("-I", "-S", "-c", "import sys; exec(eval(sys.stdin.buffer.readline()))")


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]  # Runs Python with LOADER.
    tree: str
    env: Mapping[str, str]
    memory: int = sys.maxsize  # Bytes for all its processes together.
    disk: int = sys.maxsize  # Bytes for the tree and the home.
    limits: Mapping[str, int] = field(default_factory=dict)
    proxy: Proxy | None = None
    ports: Mapping[int, str] = field(default_factory=dict)  # Each leads to the proxy, or through it to a host.
    inherit: bool = False  # Commands also get the variables that Python starts with: an image's own.
    client_env: Mapping[str, str] = field(default_factory=dict)  # For ssh, docker or podman; it does not go in.
    # A program that runs first. It answers with its machine's tree, env, path and memory, then starts the loader again.
    prelude: bytes = b""
    end: Callable[[], None] = lambda: None  # Ends what is no child of `argv`.
    discard: Callable[[], None] = lambda: None
    remedy: str = ""  # For when it does not start.
