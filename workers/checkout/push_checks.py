"""Refuses commits that must not leave, or that would be of no use to whoever checks them out. It runs on the host."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from config.secrets.scanner import Scanner, Secret, is_credential_file
from kernel.tools import ToolError
from workers.checkout.outgoing import LINK, SUBMODULE, Outgoing, Version
from workers.checkout.tree_state import NESTED, TreeState, named

_LARGEST_FILE = 100 * 2**20  # Forges commonly take no larger one.
_CONFLICT_MARKER = re.compile(rb"^(?:<{7}|>{7}) ", re.MULTILINE)
# Without their programs and keys, git would store the plain content where a pointer or a cipher belongs.
_FILTERS = ("lfs", "git-crypt", "crypt")


@dataclass(frozen=True)
class _Finding:
    commit: str
    what: str


def check(outgoing: Outgoing, scanner: Scanner, tree: TreeState, pending: str | None) -> None:
    """`pending` is the commit that holds the uncommitted changes, and that the clone's branch does not have yet."""
    files = [version for version in outgoing.versions if version.mode != SUBMODULE and not outgoing.is_moved(version)]
    sizes = outgoing.sizes([version.object for version in files])
    if large := [_Finding(item.commit, item.path) for item in files if sizes[item.object] > _LARGEST_FILE]:
        cause = f"no file may be larger than {_LARGEST_FILE // 2**20} MB"
        raise _refusal(outgoing, cause, large, pending, "Delete such a file, or name it in .gitignore")
    published = {path: outgoing.published_at(path) for path in {version.path for version in files}}
    contents = outgoing.read([name for version in files for name in (version.object, *published[version.path])])
    final, leaks, marked = set(outgoing.final_versions), list(_in_words(outgoing, scanner)), []
    for version in files:
        content, before = next(contents), b"\n".join(next(contents) for _ in published[version.path])
        if not published[version.path] and version.mode != LINK and is_credential_file(version.path, content):
            leaks.append(_Finding(version.commit, f"{version.path} (a credential file)"))
        elif kind := _new_kind(outgoing, scanner.in_file(content, before)):
            leaks.append(_Finding(version.commit, f"{version.path} ({kind})"))
        more_markers = len(_CONFLICT_MARKER.findall(content)) > len(_CONFLICT_MARKER.findall(before))
        if more_markers and version in final and not outgoing.is_published(version):
            marked.append(version.path)
    if leaks:
        remedy = (
            "Delete a credential file, or name it in .gitignore. Take a secret out of its file: read it from the "
            "environment, or in a test use a value with EXAMPLE in it"
        )
        leaks = [_Finding(leak.commit, scanner.redact(leak.what)) for leak in leaks]
        raise _refusal(outgoing, "it would publish a credential", leaks, pending, remedy)
    _require_usable(outgoing, tree, marked)


def _in_words(outgoing: Outgoing, scanner: Scanner) -> Iterator[_Finding]:
    for commit, content in zip(outgoing.commits, outgoing.read(outgoing.commits), strict=True):
        if kind := _new_kind(outgoing, scanner.in_file(content)):
            yield _Finding(commit, f"the message or author of commit {commit[:10]} ({kind})")
    paths = {
        version.path: version for version in reversed(outgoing.versions) if not outgoing.published_at(version.path)
    }
    for text in outgoing.unpublished([secret.text for secret in scanner.in_text("\n".join(paths))]):
        yield from (_Finding(paths[path].commit, f"the name of {path}") for path in paths if text in path)


def _new_kind(outgoing: Outgoing, secrets: set[Secret]) -> str | None:
    """What the repository holds already is no leak, wherever it is moved or copied."""
    new = outgoing.unpublished([secret.text for secret in secrets])
    return min((secret.kind for secret in secrets if secret.text in new), default=None)


def _refusal(outgoing: Outgoing, cause: str, found: list[_Finding], pending: str | None, remedy: str) -> ToolError:
    commits = {finding.commit for finding in found}
    if commits == {pending}:
        first = ""
    elif clean := outgoing.before(commits):
        first = (
            f" Your commits hold it, and a later commit cannot take it back. Run `git reset {clean[:12]}`, which "
            "undoes them and keeps your files."
        )
    else:
        first = " Your commits hold it; make them anew without it."
    listed = named(list(dict.fromkeys(finding.what for finding in found)))
    return ToolError(
        f"nothing was published, because {cause}: {listed}.{first} {remedy}. If you staged a file that is to stay out, "
        "unstage it with git rm --cached. Then publish again"
    )


def _require_usable(outgoing: Outgoing, tree: TreeState, marked: list[str]) -> None:
    """Only the last commit counts here: an earlier one may be unfinished."""
    final = outgoing.final_versions
    if pointers := [version.path for version in final if version.mode == SUBMODULE]:
        hosted = {path for path, url in outgoing.submodules().items() if not url.startswith(("/", "./", "~", "file:"))}
        if nested := [path for path in pointers if path not in hosted and not outgoing.published_at(path)]:
            raise ToolError(f"{NESTED.format(named(nested))}. First run `git rm --cached -f` on it")
        tree.require_fetchable(pointers)
    files = [version for version in final if version.mode not in (LINK, SUBMODULE)]
    attributes = tree.attributes([version.path for version in files], "filter", "conflict-marker-size")
    if marked := [path for path in marked if "conflict-marker-size" not in attributes[path]]:
        raise ToolError(
            f"conflict markers are left in {named(marked)}; resolve them. If they belong there, give the file "
            "conflict-marker-size=32 in .gitattributes"
        )
    for version in files:
        if (name := attributes[version.path].get("filter")) in _FILTERS and not outgoing.is_published(version):
            raise ToolError(
                f"{version.path} is stored through the filter {name}, which Spola cannot publish. Take that change "
                "out, and say in your report that a person must make it"
            )
    if rejects := [item.path for item in files if item.path.endswith(".rej") and not outgoing.published_at(item.path)]:
        raise ToolError(f"a patch did not apply whole, and left {named(rejects)}; make those changes, and delete that")
    links = [version for version in final if version.mode == LINK]
    targets = outgoing.read([link.object for link in links])
    if leaving := [link.path for link, target in zip(links, targets, strict=True) if _leaves_the_tree(link, target)]:
        raise ToolError(
            f"a link out of the repository leads nowhere in another clone: {named(leaving)}. Make it relative, put a "
            "copy in its place, or name it in .gitignore"
        )


def _leaves_the_tree(link: Version, target: bytes) -> bool:
    path = posixpath.normpath(posixpath.join(posixpath.dirname(link.path), target.decode(errors="replace")))
    return path.split("/")[0] in ("", "..")
