"""The `ci` and `event` routes, for any other CI system or service. docs/hooks.md gives their bodies."""

import hashlib
import io
import json
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from config.redact import map_strings
from config.settings import Workspace
from config.values import Folded
from integrations.github import failures
from integrations.github.api import GitHubApi
from ports.mandate import is_local
from store.access import keys
from store.access.keys import Key
from store.database import Database, Tx, clean
from store.intake import builds, triggers
from store.intake.triggers import Arrival, Event, Origin, Trigger
from store.spaces import find as find_space
from triggers import files, payloads, places
from triggers.errors import BadPayload, BadSignature
from work.spaces.remotes import Spaces

_LONGEST_NAME, _LONGEST_URL, _LONGEST_TEXT = 300, 2000, 100_000
Short = Annotated[str, Field(max_length=_LONGEST_NAME)]
_PASSED = ("success", "passed")


class Body(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    id: Short = ""
    url: Annotated[str, Field(max_length=_LONGEST_URL)] = ""
    repo: Short = ""


class CiBody(Body):
    repo: Annotated[Short, Field(min_length=1)]
    branch: Annotated[Short, Field(min_length=1)]
    status: Annotated[Literal["failure", "failed", "error", "success", "passed"], Folded]
    sha: Short = ""
    name: Short = "CI"
    attempt: int = 1
    log: str = ""


class EventBody(Body):
    kind: Annotated[str, Folded, Field(pattern=r"^[\w.-]{1,60}$")] = "event"
    title: Short = ""
    text: str = ""
    thread: Short = ""


B = TypeVar("B", bound=Body)


class HookReceiver:
    def __init__(self, database: Database, workspace: str, settings: Workspace) -> None:
        self._database, self._workspace, self._settings = database, workspace, settings

    def _admit(self, shape: type[B], body: bytes, headers: Mapping[str, str]) -> tuple[Key, B, str]:
        """The key, the body, and what makes the event the same one again."""
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        with self._database.tx(self._workspace) as tx:
            key = keys.check(tx, secret.strip(), "hooks") if scheme.lower() == "bearer" else None
        if key is None:
            raise BadSignature("send `Authorization: Bearer KEY`, with a key from `spola keys create --scope hooks`")
        if not isinstance(payload := payloads.read(body), dict):
            raise BadPayload("the body must be a JSON object")
        try:
            given = shape.model_validate(map_strings(payload, clean))
        except ValidationError as error:
            raise BadPayload("; ".join(f"{'.'.join(map(str, p['loc']))}: {p['msg']}" for p in error.errors())) from None
        if key.spaces and given.repo and given.repo.lower() not in map(str.lower, key.spaces):
            raise BadPayload(f"repo: this key was not given {given.repo}; `spola keys list` shows its spaces")
        return key, given, given.id or hashlib.sha256(body).hexdigest()

    def ci(self, body: bytes, headers: Mapping[str, str]) -> tuple[int, str]:
        key, build, identity = self._admit(CiBody, body, headers)
        result = "passed" if build.status in _PASSED else "failed"
        name, title = (
            f"ci:{build.repo.lower()}:{build.name}:{identity}:{build.attempt}:{result}",
            f"{build.name} {result} on {build.branch}",
        )
        detail = {
            "repo": build.repo,
            "branch": build.branch,
            "sha": build.sha,
            "workflow": build.name,
            "url": build.url,
        }
        event = Event(
            source="ci", kind=f"ci_{result}", key=name, ref=name, lane=builds.lane(build.repo, build.branch), author=key.name or key.id,
            title=title, text=f"{title}{f', at {build.sha[:10]}' if build.sha else ''}.\n{build.url}".strip(), at=datetime.now(UTC),
            automated=True, detail=detail,
        )  # fmt: skip
        arrival = payloads.storable(Arrival(event, places.home(self._settings, name)))
        log = files.read_log(io.BytesIO(build.log.encode())) if build.log and result == "failed" else None
        with self._database.tx(self._workspace) as tx:
            trigger_id = triggers.record(tx, arrival)
            if trigger_id and log:
                triggers.set_attachments(
                    tx, trigger_id, [files.attach_log(tx, triggers.get(tx, trigger_id), "log", log)]
                )
            return _accepted(tx, name)

    def event(self, body: bytes, headers: Mapping[str, str]) -> tuple[int, str]:
        """A body with no `text` is a service's own format, and is itself the text."""
        key, given, identity = self._admit(EventBody, body, headers)
        name = f"event:{given.kind}:{identity}"
        text = given.text or json.dumps(payloads.read(body), ensure_ascii=False)
        event = Event(
            source="event", kind=given.kind, key=name, ref=name, lane="event", author=key.name or key.id, title=given.title,
            text=f"{payloads.capped(text, _LONGEST_TEXT)}\n{given.url}".strip(), at=datetime.now(UTC),
            automated=True, detail={"repo": given.repo} | ({"spaces": list(key.spaces)} if key.spaces else {}),
        )  # fmt: skip
        if event.kind in ("delete", "ci_failed", "ci_passed", "deadline"):
            event = replace(event, kind=f"{event.kind}.event")  # Those kinds mean something to the policy.
        place = places.home(self._settings, f"event:{given.thread}" if given.thread else name)
        with self._database.tx(self._workspace) as tx:
            triggers.record(tx, payloads.storable(Arrival(event, place)))
            return _accepted(tx, name)


def _accepted(tx: Tx, key: str) -> tuple[int, str]:
    return 200, json.dumps({"ok": True, "trigger": tx.value("select id from triggers where key = :key", key=key)})


class HookSource:
    """A key lets a service report. It never lets it command."""

    def __init__(
        self, database: Database, workspace: str, settings: Workspace, spaces: Spaces, github: GitHubApi | None
    ) -> None:
        self._database, self._workspace = database, workspace
        self._settings, self._spaces, self._github = settings, spaces, github

    def identify(self, trigger: Trigger) -> Origin:
        origin = Origin(trigger.audience, trigger.author, refusal="a service may not command Spola", watched=True)
        if trigger.source == "event" or trigger.kind == "ci_passed":
            return origin
        with self._database.tx(self._workspace) as tx:
            space = find_space(tx, self._settings, trigger.detail["repo"])
        repo = space.repo if space and not space.terms.personal else None
        if repo is None:
            return replace(origin, ignore=f"{trigger.detail['repo']} is not one of the workspace's repositories")
        facts: dict[str, Any] = {"repo": repo, "default_branch": self._spaces.remote(repo).default_branch}
        known = replace(trigger, detail=trigger.detail | facts)
        ignore = failures.why_not(self._github, repo, known) if self._github and not is_local(repo) else None
        return replace(origin, ignore=ignore, facts=facts)

    def gather(self, trigger: Trigger, whole_thread: bool) -> None:
        """The body brought all there is."""

    def acknowledge(self, tx: Tx, trigger: Trigger) -> None:
        """The HTTP answer was the receipt."""

    def refuse(self, tx: Tx, trigger: Trigger, why: str) -> None:
        """A service asks for nothing."""
