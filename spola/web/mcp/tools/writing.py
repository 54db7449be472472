"""Writeback: facts, an initiative's state, and edits to a prompt."""

from pydantic import Field

from config.errors import UsageError
from memory import invoke, learning
from spola.control.access import mcp_access
from spola.control.access.mcp_access import Credential
from spola.control.knowledge import initiatives as control
from spola.control.knowledge import memory, prompts
from spola.web.front import Front
from spola.web.mcp.tools.base import Call, Id, Json, Session
from store.knowledge import initiatives
from store.knowledge.facts import Fact, Statement


class Remember(Call):
    """Write one lasting fact to the memory: a decision, a constraint, who owns what. Make it a sentence that stands
    by itself. A doubtful one waits as a card, and is in no search or prompt until it is approved."""

    name = "remember"
    effect = "adds"

    session: Session
    text: str = Field(description="At most 2,000 characters")
    confidence: float = Field(
        1, ge=0, le=1, description="1 for what your user said or you verified; 0.5 for a guess or a stranger's claim"
    )
    supersedes: Id | None = Field(None, description="The id of the fact that this one corrects")

    def run(self, front: Front, credential: Credential) -> Json:
        with mcp_access.writing(front.database, credential, self.session) as write:
            session = write.session
            said = Statement(
                text=self.text, audience=session.audience, author=write.person.name, source=session.id,
                confidence=self.confidence, initiative_id=session.initiative_id,
            )  # fmt: skip
            older = [learning.replaceable(write.tx, self.supersedes, session.audience)] if self.supersedes else None
            made = learning.learn(write.tx, front.search, said, front.config.settings.memory.confidence, older)
            write.audit(self.name, made.id)
        state = "remembered" if isinstance(made, Fact) else "waiting for review"
        return {"id": made.id, "state": state, "workspace": credential.workspace, "audience": made.audience}


class Forget(Call):
    """Erase a fact for good, when your user asks for that. To correct one, use `remember` with `supersedes`."""

    name = "forget"
    effect = "destroys"

    session: Session
    id: Id = Field(description="The fact's id")

    def run(self, front: Front, credential: Credential) -> Json:
        with mcp_access.writing(front.database, credential, self.session) as write:
            fact = memory.forget(write.tx, write.person, self.id)
            write.audit(self.name, fact.id)
        return {"id": fact.id, "state": "forgotten"}


class UpdateInitiative(Call):
    """Record where an ongoing effort stands now, and what is still open. Returns its page."""

    name = "update_initiative"
    effect = "destroys"

    session: Session
    status: str | None = Field(None, description="Where we are. It replaces the earlier status")
    opened: tuple[str, ...] = Field((), description="New open questions or steps")
    closed: tuple[str, ...] = Field((), description="Open ones that are settled now, in their exact words")
    initiative: Id | None = Field(None, description="Its name or id; by default the session's")

    def run(self, front: Front, credential: Credential) -> Json:
        with mcp_access.writing(front.database, credential, self.session) as write:
            tx, person = write.tx, write.person
            if not (named := self.initiative or write.session.initiative_id):
                raise UsageError("this session belongs to no initiative, so name one")
            found = initiatives.get(tx, named, person.audiences)
            if found.audience != write.session.audience:
                raise UsageError(
                    f"{found.name} is for the audience {found.audience}, and this session writes only for {write.session.audience}"
                )
            updated = control.update(tx, person, found.id, self.status, self.opened, self.closed)
            write.audit(self.name, found.id)
            return {"id": found.id, "page": "\n".join(invoke.page(tx, updated, person.audiences))}


class ProposePromptEdit(Call):
    """When your user corrects how you work, propose that correction for the prompt of the session's agent.
    It becomes a card, which only a person can approve."""

    name = "propose_prompt_edit"
    effect = "adds"

    session: Session
    text: str = Field(description="The instruction to add")
    reason: str = Field("", max_length=4000, description="The correction that led to it")
    replaces: str | None = Field(None, description="The exact passage of the prompt that `text` takes the place of")

    def run(self, front: Front, credential: Credential) -> Json:
        with mcp_access.writing(front.database, credential, self.session) as write:
            session = write.session
            reason = f"{self.reason}\nSource: {session.id}".strip()
            card = prompts.propose(
                write.tx, write.person, session.agent, self.text, self.replaces, reason, session.audience
            )
            write.audit(self.name, card.id)
        return {"id": card.id, "state": "waiting for review", "content": card.content}
