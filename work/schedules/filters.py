"""Which Triggers a subscription or a schedule is about."""

import re
import shlex
from dataclasses import dataclass

from config.errors import UsageError
from ports import vendors
from ports.events import Trigger

_OWN_KINDS = {
    "ci": ("ci_failed", "ci_passed"),
    "event": (),  # The sender names the kind.
    "system": ("worker_started", "worker_ended", "card_proposed", "card_decided", "card_merged", "space_changed"),
}
KINDS = {vendor.name: vendor.kinds for vendor in vendors.every() if vendor.kinds} | _OWN_KINDS
MERGED = next(f"{source}.merged" for source, kinds in KINDS.items() if "merged" in kinds)  # For examples.
LONGEST = 1000
SYNTAX = f"SOURCE[.KIND] [repo:OWNER/NAME] [words that must occur], such as `{MERGED} repo:acme/shop`"


@dataclass(frozen=True)
class Filter:
    """An empty part matches anything."""

    source: str = ""
    kind: str = ""
    repo: str = ""
    words: tuple[str, ...] = ()
    thread_id: str = ""

    def matches(self, event: Trigger) -> bool:
        text = f"{event.title}\n{event.text}".lower()
        repo = event.data.repo.lower()
        return (
            self.source in ("", event.source)
            and self.thread_id in ("", event.thread_id)
            and self.kind in ("", event.kind)
            and self.repo in ("", repo, repo.rpartition("/")[2])
            and all(word in text for word in self.words)
        )


def check_length(pattern: str) -> None:
    if len(pattern) > LONGEST:
        raise UsageError(f"a pattern takes at most {LONGEST:,} characters, and this one has {len(pattern):,}")


def parse(pattern: str) -> Filter:
    """A Worker that watches a thread without following it has that thread's id for a pattern."""
    check_length(pattern)
    if re.fullmatch(r"thr_\w+", pattern):
        return Filter(thread_id=pattern)
    try:
        head, *rest = shlex.split(pattern.lower())
    except ValueError:
        raise UsageError(f"write an event as {SYNTAX}") from None
    source, _, kind = head.partition(".")
    if source not in KINDS:
        raise UsageError(
            f"there is no source {source!r}; the sources are {', '.join(KINDS)}. Write an event as {SYNTAX}"
        )
    if kind and not (kind in KINDS[source] if KINDS[source] else re.fullmatch(r"[\w.-]+", kind)):
        raise UsageError(f"{source} has no kind {kind!r}; its kinds are {', '.join(KINDS[source]) or 'single words'}")
    repos = [word.removeprefix("repo:") for word in rest if word.startswith("repo:")]
    return Filter(source, kind, repos[0] if repos else "", tuple(word for word in rest if not word.startswith("repo:")))
