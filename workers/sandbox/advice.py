"""Advice for the model when a command fails on one of the sandbox's restrictions."""

import re

_TAIL = 4000
_ADVICE = {
    r"^sudo: |: sudo: command not found|^E: .*(are you root|List directory|lock file)": (
        "The sandbox has no root and no system package manager. Install into your home or the tree (pip, npm, cargo), or"
        " report that an admin must install it where Spola runs."
    ),
    r"^\S*sh: (line )?\d+: (?!sudo)\S+: (command )?not found": (
        "If pip, npm or the like cannot install that program, report that an admin must install it where Spola runs, or add"
        " its folder to workers.mounts."
    ),
    r"Read-only file system|EROFS": "In the sandbox, only the repository, your home and /tmp can be written.",
    r"No space left on device|ENOSPC": "In the sandbox, /tmp is small and counts as memory. Put large files in your home.",
    r"Temporary failure in name resolution|Could not resolve host|EAI_AGAIN|Network is unreachable|ENETUNREACH": (
        "The sandbox's only network is the HTTP proxy that $https_proxy names, which that program did not use. Make it use"
        " the proxy, or skip what needs the network and say so in your report."
    ),
}


def advice_on(output: str) -> list[str]:
    return [text for pattern, text in _ADVICE.items() if re.search(pattern, output[-_TAIL:], re.MULTILINE)]
