"""Adds one commit to a catalogue. It is never forced, and never touches uncommitted work."""

import os
import re
from pathlib import Path

from config.agent_files import Files, is_script
from config.errors import SpolaError
from store.repos.command import IDENTITY, GitError, attempt, git
from work.agents.catalogue import INERT, SHELF, Catalogue

_DRAFT = "refs/spola/draft"


def publish(catalogue: Catalogue, name: str, files: Files, author: str, message: str) -> str | None:
    """The new commit, or None if the catalogue has exactly these files already."""
    path, branch = catalogue.address.path, catalogue.branch
    tree = path if path and os.path.exists(path / ".git") else None
    if tree and catalogue.commit is None:
        branch = attempt(tree, "symbolic-ref", "HEAD")
    if branch is None:
        raise SpolaError(f"the catalogue {catalogue.address.location} is on no branch; check one out there")
    catalogue.git(
        "fast-import", "--quiet", "--date-format=now",
        stdin=_commit(catalogue.commit, _place(catalogue, name), files, author, message),
    )  # fmt: skip
    commit, *trees = git(
        catalogue.scratch, "rev-parse", _DRAFT, f"{_DRAFT}^{{tree}}", f"{catalogue.commit or _DRAFT}^{{tree}}"
    ).split()
    if catalogue.commit and trees[0] == trees[1]:
        return None
    try:
        if tree and attempt(tree, "symbolic-ref", "HEAD") == branch:
            _fast_forward(tree, catalogue.scratch, commit)
        else:
            catalogue.git("push", "--quiet", "--", catalogue.address.location, f"{_DRAFT}:{branch}")
    except GitError as error:
        raise SpolaError(
            "nothing was published. If the catalogue has just moved on, publish again; if uncommitted work is in the "
            f"way, commit or move it first.\n{error}"
        ) from None
    return commit


def _place(catalogue: Catalogue, name: str) -> str:
    if folder := catalogue.folder_of(name):
        return folder
    place = f"{SHELF}/{name}"
    for path in (SHELF, place) if catalogue.commit else ():
        for node in catalogue.listing(catalogue.commit or "", path):
            if path == place or not node.is_folder:
                raise SpolaError(f"the catalogue has something at {path} that is no agent's folder; move it first")
    return place


def _commit(parent: str | None, place: str, files: Files, author: str, message: str) -> bytes:
    """In the language of git fast-import, which needs neither a working tree nor an index."""

    def data(content: bytes) -> bytes:
        return b"data %d\n%s\n" % (len(content), content)

    who = f"{' '.join(re.sub('[<>]', ' ', author).split())} <{IDENTITY['GIT_AUTHOR_EMAIL']}>"
    stream = [
        f"commit {_DRAFT}\ncommitter {who} now\n".encode(errors="replace"),
        data(f"{message}\n".encode(errors="replace")),
    ]
    if parent:
        stream.append(f"from {parent}\nD {place}\n".encode())
    for path, content in files.items():
        stream += [f"M {'100755' if is_script(content) else '100644'} inline {place}/{path}\n".encode(), data(content)]
    return b"".join(stream)


def _fast_forward(tree: Path, scratch: Path, commit: str) -> None:
    """git refuses a push to the branch that is checked out, and refuses this merge where it would overwrite work."""
    git(tree, "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", scratch, _DRAFT, config=INERT)
    git(tree, "merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", commit, config=INERT)
