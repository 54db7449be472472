"""Finding agents in catalogues and folders, and publishing them. git runs outside any transaction."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from config import agent_files, agent_folders
from config.agent_files import MANIFEST, PROMPT, BadFolder, Files, as_text
from config.agent_folders import Agent, valid_name
from config.errors import SpolaError, UsageError
from config.load import Config
from config.secrets.scanner import Scanner, is_credential_file
from memory import evolve
from spola.control.client import Client
from store import agents
from store.access.members import Forbidden, Person
from store.agents import Origin
from store.reports import audit
from work import catalogue, definitions
from work.catalogue import Address


@dataclass(frozen=True)
class Source:
    name: str | None  # None if the catalogue is not in the settings.
    address: Address

    @property
    def label(self) -> str:
        return self.name or self.address.location


@dataclass(frozen=True)
class Candidate:
    """An agent's validated files, and where they came from."""

    agent: Agent
    files: Files
    origin: Origin


@dataclass(frozen=True)
class Found:
    name: str
    description: str
    catalogue: str
    commit: str | None
    problem: str | None  # What is wrong with its agent.toml.


@dataclass(frozen=True)
class Results:
    found: list[Found]
    problems: list[str]  # One for each catalogue that could not be read.


@dataclass(frozen=True)
class Published:
    name: str
    source: str
    catalogue: str
    commit: str | None
    changed: bool


def configured(client: Client) -> dict[str, str]:
    """The catalogues' locations by name, without passwords."""
    client.person.require("viewer", "see the catalogues")
    return {source.label: source.address.location for source in sources(client, None)}


def sources(client: Client, wanted: str | None) -> list[Source]:
    """The catalogue with the name or address `wanted`. By default, all the catalogues in the settings."""
    known, config, person = client.settings.catalogues, client.config, client.person
    beside = config.file.parent if config.file else config.home
    if wanted is not None and wanted.strip().lower() not in known:
        _require_terminal(person, f"a catalogue that the settings do not have ({', '.join(known) or 'they have none'})")
        return [Source(None, catalogue.parse_address(wanted, Path.cwd()))]
    chosen = []
    for name in known if wanted is None else [wanted.strip().lower()]:
        try:
            chosen.append(Source(name, catalogue.parse_address(known[name], beside)))
        except UsageError as error:
            raise UsageError(f"workspaces.{client.workspace}.catalogues.{name}: {error}") from None
    return chosen


def _required_sources(client: Client, wanted: str | None) -> list[Source]:
    if chosen := sources(client, wanted):
        return chosen
    raise UsageError(
        f"there is no catalogue; pass --catalogue URL_OR_PATH, or name one in [workspaces.{client.workspace}.catalogues]"
    )


def _require_terminal(person: Person, what: str) -> None:
    """Only the operator may make this host read an arbitrary address or path."""
    if person.audiences is not None:
        raise Forbidden(f"only the terminal can use {what}")


def search(client: Client, query: str = "", wanted: str | None = None) -> Results:
    """Agents with every word of the query in their name or description."""
    client.person.require("viewer", "search the catalogues")
    results = Results([], [])
    for source in _required_sources(client, wanted):
        try:
            with catalogue.opened(source.address) as opened:
                listed = [_found(name, text, source, opened.commit) for name, text in opened.manifests().items()]
        except SpolaError as error:
            results.problems.append(client.config.redactor(str(error)))
            continue
        words = query.casefold().split()
        results.found.extend(
            item for item in listed if all(word in f"{item.name} {item.description}".casefold() for word in words)
        )
    return results


def _found(name: str, manifest: bytes | None, source: Source, commit: str | None) -> Found:
    try:
        if manifest is None:
            raise BadFolder(f"{MANIFEST} is not a plain file of a usual size")
        return Found(name, agent_folders.manifest({MANIFEST: manifest}).description, source.label, commit, None)
    except BadFolder as error:
        return Found(name, "", source.label, commit, str(error))


def fetch(client: Client, target: str, wanted: str | None, name: str | None) -> Candidate:
    """`target` is a name in a catalogue, or a folder. `name` is what it will be called here."""
    has_catalogue = wanted is not None or client.settings.catalogues
    if wanted is None and (_is_path(target) or (not has_catalogue and os.path.isdir(target))):
        return _from_folder(client, target, name)
    theirs, candidates = target.strip().lower(), list[Candidate]()
    chosen = _required_sources(client, wanted)
    for source in chosen:
        with catalogue.opened(source.address) as opened:
            if opened.folder_of(theirs):
                with _errors_naming(f"{theirs} in the catalogue {source.label}"):
                    origin = Origin(source.address.location, source.name, theirs, opened.commit)
                    candidates.append(_checked(client.config, name or theirs, opened.files(theirs), origin))
    if len(candidates) > 1:
        holders = " and ".join(str(item.origin.catalogue) for item in candidates)
        raise UsageError(f"{holders} each have an agent {theirs}; choose with --catalogue")
    if not candidates:
        raise UsageError(
            f"there is no agent {target[:80]!r} in {' or '.join(source.label for source in chosen)}; "
            "`spola agents search` shows what there is. A folder is written as a path, like ./NAME"
        )
    return candidates[0]


def _is_path(target: str) -> bool:
    return "/" in target or target.strip().startswith((".", "~"))


def _from_folder(client: Client, target: str, name: str | None) -> Candidate:
    _require_terminal(client.person, "a folder")
    folder = catalogue.local_path(target.strip(), Path.cwd())
    with _errors_naming(str(folder)):
        if not os.path.isdir(folder):
            raise BadFolder("this is not a folder. A catalogue's address goes after --catalogue")
        return _checked(client.config, name or folder.name, agent_files.read(folder), Origin(str(folder)))


@contextmanager
def _errors_naming(place: str) -> Iterator[None]:
    try:
        yield
    except BadFolder as error:
        raise BadFolder(f"{place}: {error}") from None


def _checked(config: Config, name: str, files: Files, origin: Origin) -> Candidate:
    """Refuses files that hold a secret, because the card would show it redacted while the agent gets it whole."""
    for path, content in files.items():
        text = f"{path}\n{as_text(content) or content.decode('latin-1')}"
        if (redacted := config.redactor(text)) != text:
            pairs = enumerate(zip(text.split("\n"), redacted.split("\n"), strict=False))
            line = next((number for number, (ours, shown) in pairs if ours != shown), 1)
            raise BadFolder(f"{config.redactor(path)}, line {line}: this looks like a secret; take it out")
    return Candidate(definitions.parse(name, files), files, origin)


def publish(
    client: Client, target: str, wanted: str | None = None, *, name: str | None = None, with_edits: bool = False
) -> Published:
    """`target` is a folder, or an agent of the workspace. Its approved edits stay here unless they are asked for."""
    client.person.require("admin", "publish an agent")
    source, *others = _required_sources(client, wanted)
    if others:
        raise UsageError(f"choose with --catalogue: {', '.join(item.label for item in (source, *others))}")
    item = _to_publish(client, target, name and valid_name(name), with_edits)
    scanner = Scanner(client.config.redactor)
    for path, content in item.files.items():
        if is_credential_file(path, content) or scanner.in_file(content):
            raise UsageError(f"nothing was published: {path} holds a credential; take it out")
    name, label = item.agent.name, source.label
    with catalogue.opened(source.address) as opened:
        message = f"{'Update' if opened.folder_of(name) else 'Add'} the agent {name}"
        commit = opened.publish(name, item.files, client.person.name, message)
    if commit:
        detail = {"catalogue": label, "commit": commit, "edits": with_edits}
        with client.tx() as tx:
            audit.record(tx, client.person.actor, "agent.publish", name, **detail)
    return Published(name, item.origin.location, label, commit or opened.commit, bool(commit))


def _to_publish(client: Client, target: str, name: str | None, with_edits: bool) -> Candidate:
    with client.tx() as tx:
        if not (_is_path(target) or (os.path.isdir(target) and agents.find(tx, target) is None)):
            agent = agents.get(tx, target)
            files, place = agents.files(tx, agent.name), f"the agent {agent.name} of workspace {client.workspace}"
            if with_edits and (edited := evolve.in_force(tx, agent.name, agent.prompt)) != agent.prompt:
                files[PROMPT] = f"{edited}\n".encode()
            with _errors_naming(place):
                return _checked(client.config, name or agent.name, files, Origin(place))
    if with_edits:
        raise UsageError("a folder has no approved edits; --with-edits goes with the name of an agent")
    return _from_folder(client, target, name)
