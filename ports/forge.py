"""The Forge seam: where a space's repository lives. Spola pushes with git itself, from its mirror."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ports.channel import Delivery, Json
from ports.errors import ServiceError
from ports.events import Trigger


@dataclass(frozen=True)
class Remote:
    url: str
    default_branch: str
    public: bool
    config: Mapping[str, str] = field(default_factory=dict, repr=False)  # Git's settings, with the credentials.
    pull_ref: str = "refs/pull/{number}/head"  # Where it keeps a pull request's commits, also those of a fork.


@dataclass(frozen=True)
class Pull:
    number: int
    url: str


@dataclass(frozen=True)
class ReviewNote:
    path: str
    line: int
    body: str


@dataclass(frozen=True)
class Review:
    repo: str
    number: int
    body: str
    comments: Sequence[ReviewNote]
    commit_id: str | None

    @property
    def text(self) -> str:
        return "\n\n".join([self.body, *(f"`{note.path}:{note.line}`: {note.body}" for note in self.comments)])


class Forge(Protocol):
    def remote(self, repo: str) -> Remote:
        """Raises a permanent ServiceError if there is no such repository."""

    def open_pull(self, repo: str, branch: str, base: str, title: str, body: str) -> Pull | None:
        """Opens a draft, or updates the one that the branch has, so it is safe to repeat. None if it has no such thing."""

    def spelling(self, repo: str) -> str:
        """The repository's name as the forge's events carry it."""
        return repo

    def prepare_empty(self, repo: str) -> None:
        """Gives a repository without commits one to branch from, where that is Spola's to do."""
        return

    def explain_push(self, repo: str, base: str, said: str) -> str | None:
        """The cause and the remedy, if git's output `said` is a refusal by one of the forge's own rules."""
        return None

    def why_ignore(self, failure: Trigger) -> str | None:
        """Why a failed build needs no work, such as a branch that has moved on."""
        return None

    def review(self, delivery: Delivery, review: Review) -> Json:
        raise ServiceError("this forge takes no reviews", permanent=True)

    def rerun(self, delivery: Delivery, repo: str, run: int, attempt: int) -> None:
        raise ServiceError("this forge cannot run a build again", permanent=True)
