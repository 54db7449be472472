"""The repositories that Spola made, which exist only in its data folder: packing them into a backup, and unpacking them."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from config.errors import SpolaError
from store import spaces
from store.backup.file_format import Manifest, Repository, Writer
from store.database import Database
from store.git import INERT, GitError, attempt, git

Tell = Callable[[str], None]  # Is called with the progress.
_FILES = "refs/spola-backup/files"  # A commit of the working tree as it stood, committed or not.
_VERBATIM = INERT | {"core.autocrlf": "false"}


@dataclass(frozen=True)
class Packed:
    included: list[str] = field(default_factory=list)
    elsewhere: list[str] = field(default_factory=list)  # People's own repositories, which Spola did not make.
    failed: dict[str, str] = field(default_factory=dict)


def folder_in(home: Path) -> Path:
    return (home / "spaces").resolve()


def pack(database: Database, workspaces: Sequence[str], folder: Path, writer: Writer, tell: Tell) -> Packed:
    """Includes repositories whose space was removed. One that cannot be read is reported, and the rest are still packed."""
    packed = Packed()
    for workspace in workspaces:
        found = sorted(marker.parent for marker in (folder / workspace).glob("[!.]*/[!.]*/.git"))
        with database.tx(workspace) as tx:
            local = tx.values("select repo from spaces where starts_with(repo, '/') order by repo")
        for missing in (repo for repo in local if Path(repo) not in found):
            if Path(missing).match(f"{folder.name}/{workspace}/*/*"):
                packed.failed[missing] = "Spola made it, but it is not in this data folder; run the backup where it is"
            else:
                packed.elsewhere.append(missing)
        for repo in found:
            tell(f"the space {repo.name}")
            with tempfile.TemporaryDirectory(dir=folder, prefix=".packing-") as scratch:
                try:
                    with database.tx(workspace) as tx:
                        spaces.hold(tx, str(repo))  # So that no merge is caught halfway.
                        head = _copy(repo, Path(scratch))
                    git(Path(scratch), "bundle", "create", "--quiet", bundle := Path(scratch, "all.bundle"), "--all")
                except GitError as error:
                    packed.failed[str(repo)] = str(error)
                    continue
                heading = Repository(path=str(repo.relative_to(folder)), head=head, size=bundle.stat().st_size)
                with bundle.open("rb") as content:
                    writer.repository(heading, content)
            packed.included.append(str(repo))
    return packed


def shared_clone(repo: Path, copy: Path) -> None:
    """A bare clone with all refs, which borrows the repository's objects."""
    git(copy, "clone", "--quiet", "--mirror", "--shared", "--template=", "--", repo, ".", config=INERT)


def _copy(repo: Path, copy: Path) -> str:
    """Clones the repository with a commit of its working tree, and returns its HEAD. The repository is only read."""
    shared_clone(repo / ".git", copy)
    on_its_files = ("--git-dir", copy, "--work-tree", repo)
    if attempt(copy, "rev-parse", "--verify", "HEAD"):
        git(repo, *on_its_files, "read-tree", "HEAD")  # A file that is tracked though ignored stays tracked.
    git(repo, *on_its_files, "add", "--all", config=_VERBATIM)
    files = git(copy, "commit-tree", "--no-gpg-sign", "-m", "The working tree", git(copy, "write-tree"))
    git(copy, "update-ref", _FILES, files, config=_VERBATIM)
    return attempt(repo, "symbolic-ref", "HEAD") or git(repo, "rev-parse", "HEAD")


def relocation(manifest: Manifest, folder: Path) -> Callable[[bytes], bytes]:
    """Returns a function that puts the new folder into a row of COPY text. Many columns name a space by its path."""
    if manifest.spaces_folder in (None, str(folder)):
        return lambda row: row
    was, now = f"{manifest.spaces_folder}/", f"{folder}/"
    if re.search(r"""["\\\x00-\x1f]""", was + now):
        raise SpolaError(f"the backup's spaces were in {was}, and cannot move to {now}; use the same data folder")
    return lambda row: row.replace(os.fsencode(was), os.fsencode(now))


def unpack(heading: Repository, chunks: Iterable[bytes], scratch: Path) -> None:
    """Makes the repository under `scratch`, where it stays until the database has committed."""
    repo, bundle = scratch / heading.path, scratch / ".bundle"
    repo.mkdir(mode=0o700, parents=True)
    with bundle.open("wb") as file:
        file.writelines(chunks)
    run = partial(git, repo, config=_VERBATIM)
    try:
        run("init", "--quiet", "--template=")
        run("fetch", "--quiet", "--update-head-ok", bundle, "+refs/*:refs/*")
        if heading.head.startswith("refs/"):
            run("symbolic-ref", "HEAD", heading.head)
        else:
            run("fetch", "--quiet", bundle, "HEAD")
            run("update-ref", "--no-deref", "HEAD", heading.head)
        run("read-tree", "--reset", "-u", _FILES)
        run("update-ref", "-d", _FILES)
        run("reset", "--quiet")
    except GitError as error:
        raise SpolaError(f"the space {heading.path} cannot be restored, and nothing was changed: {error}") from None


def move_in(scratch: Path, folder: Path) -> dict[str, str | None]:
    """Returns each repository's path, with where the one that was there has been moved. That one may hold later work."""
    replaced = folder / f".replaced-{datetime.now(UTC):%Y%m%dT%H%M%S}-{scratch.name[-4:]}"
    moved: dict[str, str | None] = {}
    for repo in sorted(scratch.glob("*/*/*")):
        place, aside = (parent / repo.relative_to(scratch) for parent in (folder, replaced))
        moved[str(place)] = str(aside) if os.path.lexists(place) else None
        try:
            if moved[str(place)]:
                aside.parent.mkdir(parents=True, exist_ok=True)
                place.rename(aside)
            place.parent.mkdir(parents=True, exist_ok=True)
            repo.rename(place)
        except OSError as error:
            raise SpolaError(
                f"the database is restored, but {place} is not: {error.strerror}. Fix that, and restore again with --replace"
            ) from None
    return moved
