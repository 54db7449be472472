"""Installing, updating and removing agents."""

from dataclasses import asdict, dataclass
from typing import Literal

from config.agent_folders import Agent, shipped
from config.errors import SpolaError, UsageError
from memory import evolve
from ports import audience
from spola.control.cards.decision import Decision, Result
from spola.control.client import Client
from spola.control.knowledge import agent_cards, catalogues
from spola.control.knowledge.catalogues import Candidate
from store import agents, cards
from store.access.members import Person
from store.agents import Installed, Origin
from store.cards import Card, Proposal
from store.database import Tx
from store.knowledge import prompts
from store.reports import audit
from work import definitions

MOST_INSTALLED = 50  # Each has a line in the Router's prompt.


@dataclass(frozen=True)
class Listed:
    agent: Agent
    installed: Installed | None

    @property
    def source(self) -> Literal["shipped", "installed"]:
        return "installed" if self.installed else "shipped"


@dataclass(frozen=True)
class Shown(Listed):
    prompt: str  # With its approved edits.
    files: dict[str, int]  # Sizes by path.


def listing(tx: Tx, person: Person) -> list[Listed]:
    person.require("viewer", "see the agents")
    installed = agents.installed(tx)
    return [Listed(agent, installed.get(agent.name)) for agent in agents.every(tx)]


def show(tx: Tx, person: Person, name: str) -> Shown:
    person.require("viewer", "see an agent")
    agent = _named(tx, name)
    sizes = {path: len(content) for path, content in agents.files(tx, agent.name).items()}
    return Shown(agent, agents.installed(tx).get(agent.name), evolve.in_force(tx, agent.name, agent.prompt), sizes)


def propose_install(
    client: Client, target: str, catalogue: str | None = None,
    *, name: str | None = None, replacing: bool = False,
) -> Card | None:  # fmt: skip
    """Returns None if the same files are already installed from the same source."""
    client.person.require("member", "propose an agent")
    candidate = catalogues.fetch(client, target, catalogue, name)
    with client.tx() as tx:
        return _propose(tx, client.person, candidate, replacing)


def propose_update(client: Client, name: str) -> Card | None:
    """Fetches the agent from where it was installed. Returns None if it has not changed."""
    client.person.require("member", "propose an update")
    with client.tx() as tx:
        current = _installed(tx, name, "it is updated with Spola itself")
    origin, configured = current.origin, client.settings.catalogues
    if origin.name is None:
        return propose_install(client, origin.location, name=current.name)
    catalogue = origin.catalogue if origin.catalogue in configured else origin.location
    return propose_install(client, origin.name, catalogue, name=current.name)


def _named(tx: Tx, name: str) -> Agent:
    if agent := agents.find(tx, name):
        return agent
    raise SpolaError(f"there is no agent {name[:80]} in workspace {tx.workspace}; `spola agents list` shows them")


def _installed(tx: Tx, name: str, otherwise: str) -> Installed:
    name = _named(tx, name).name
    if current := agents.installed(tx).get(name):
        return current
    raise UsageError(f"{name} is shipped with Spola, so {otherwise}")


def _key(name: str) -> str:
    return f"agent:{name}"


def _propose(tx: Tx, person: Person, candidate: Candidate, replacing: bool) -> Card | None:
    name = candidate.agent.name
    agents.lock_name(tx, name)
    cards.open_with(tx, _key(name))  # Lock the card before the agent, in the same order as a decision does.
    old, current = agents.find(tx, name), agents.installed(tx).get(name)
    if current and _is_same_place(current.origin, candidate.origin):
        if current.digest == agents.digest(candidate.files):
            return None
        title = f"Update the agent {name}"
    elif old is None:
        _require_room(tx)
        title = f"Install the agent {name}"
    elif replacing:
        title = f"Replace the {'installed' if current else 'shipped'} agent {name}"
    else:
        holder = f"one from {current.origin.location}" if current else "an agent that Spola ships"
        raise UsageError(f"{name} is the name of {holder}; pass --name with another, or --replace to take its place")
    content = agent_cards.content(
        candidate.agent,
        candidate.files,
        candidate.origin,
        old,
        agents.files(tx, name),
        prompts.latest(tx, name) is not None,
    )
    proposal = {
        "name": name, "origin": asdict(candidate.origin), "files": agents.pack(candidate.files),
        "replaces": current and current.digest,
    }  # fmt: skip
    wanted = Proposal(
        kind="agent",
        title=title,
        content=content,
        proposal=proposal,
        audience=audience.TEAM,
        key=_key(name),
        role="admin",
    )
    return cards.put(tx, wanted, person.name)


def _is_same_place(one: Origin, other: Origin) -> bool:
    """A catalogue in the settings is identified by its name, even if its address changes."""
    same_catalogue = one.catalogue is not None and one.catalogue == other.catalogue
    return one.name == other.name and (same_catalogue or one.location == other.location)


def _require_room(tx: Tx) -> None:
    if len(agents.installed(tx)) >= MOST_INSTALLED:
        raise SpolaError(f"a workspace can have {MOST_INSTALLED} installed agents; remove one first")


def decide(decision: Decision) -> Result:
    """Installs the files that the card holds. The catalogue is not read again."""
    tx, proposal = decision.tx, decision.card.proposal
    if not decision.approved:
        return "rejected", None
    name, files, origin = proposal["name"], agents.unpack(proposal["files"]), Origin(**proposal["origin"])
    current = agents.lock(tx, name)
    if (current and current.digest) != proposal["replaces"]:
        return "superseded", f"{name} has changed since this card was made; propose it again."
    if current is None:
        _require_room(tx)
    old, agent = agents.find(tx, name), definitions.parse(name, files)
    agents.put(tx, agent, files, origin, decision.by.name)
    audit.record(tx, decision.by.actor, "agent.update" if current else "agent.install", name, **asdict(origin))
    return "approved", f"{name} is installed. {_carry_edits(tx, old, agent)}".strip()


def _carry_edits(tx: Tx, old: Agent | None, new: Agent) -> str:
    """Returns a sentence on what became of the approved edits of its prompt."""
    if old and old.prompt == new.prompt:
        return ""
    last = prompts.latest(tx, new.name)
    evolve.outdate_others(tx, new.name)
    in_force = evolve.in_force(tx, new.name, new.prompt)
    if last is None or last.text == last.base:
        return ""
    if in_force != new.prompt:
        return "Its approved edits were carried over."
    return "Approved edits that the new prompt does not hold have come back as a card."


def remove(tx: Tx, person: Person, name: str) -> Installed:
    """The prompt's approved edits are kept, and apply to the next agent of the same name."""
    person.require("admin", "remove an agent")
    name = name.strip().lower()
    card, current = cards.open_with(tx, _key(name)), agents.lock(tx, name)
    current = current or _installed(tx, name, "it cannot be removed")
    if users := agents.users(tx, name):
        raise SpolaError(
            f"{name} is in use by {', '.join(users[:10])}; stop those Workers, close their pull requests and remove "
            "those schedules first"
        )
    old = agents.get(tx, name)
    agents.delete(tx, name)
    if card:
        cards.settle(tx, card.id, "superseded", None, f"{name} was removed.")
    if name in shipped():
        _carry_edits(tx, old, shipped()[name])
    else:
        evolve.outdate_others(tx, name)
    audit.record(tx, person.actor, "agent.remove", name)
    return current
