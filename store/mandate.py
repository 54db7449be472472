"""What a request allows. Code derives it from the verified requester; text can only narrow it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mandate:
    repos: tuple[str, ...] = ()
    write: bool = True

    def narrowed(self, repo: str | None, read_only: bool) -> "Mandate":
        return Mandate(tuple(name for name in self.repos if name == repo), self.write and not read_only)


def is_local(repo: str) -> bool:
    """A space is named `owner/name` on GitHub, and by its absolute path on this machine."""
    return repo.startswith("/")
