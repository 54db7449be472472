"""What the policy needs to know about a mail: whether its sender may command Spola, and has not done so too often."""

from integrations.mail import phrases
from integrations.mail.permissions import permissions_of
from integrations.mail.settings import Mail
from store import outbox
from store.database import Database, Tx
from store.intake.triggers import Origin, Trigger

_SPARE_FOR_STOP = 3  # Whoever has reached a limit can still stop their task.


class MailSource:
    def __init__(self, database: Database, workspace: str, settings: Mail) -> None:
        self._database, self._workspace, self._settings = database, workspace, settings

    def identify(self, trigger: Trigger) -> Origin:
        permissions = permissions_of(self._settings, trigger)
        if permissions.refusal:
            # A name is whatever its sender typed, so one who is not trusted goes by their address.
            name = "Spola" if permissions.own else trigger.author
            return Origin(
                trigger.audience, name, own=permissions.own, refusal=permissions.refusal, watched=permissions.watched
            )
        words = phrases.SIGNATURE.split(trigger.text, maxsplit=1)[0].strip()
        if not words and not trigger.detail["in_thread"]:
            words = trigger.title
        return Origin(
            trigger.audience, trigger.author_name or trigger.author, addressed=True, words=words,
            refusal=self._over_limit(trigger, _SPARE_FOR_STOP if words.lower().strip(".!") == "stop" else 0),
        )  # fmt: skip

    def _over_limit(self, trigger: Trigger, spare: int) -> str | None:
        """Ends a loop with a responder that bears no mark of one, also if each of its mails starts a new chain."""
        with self._database.tx(self._workspace) as tx:
            in_chain, by_sender = tx.run(
                """select count(*) filter (where thread_id = :thread),
                          count(*) filter (where lower(author) = lower(:author))
                   from threads join triggers on triggers.thread_id = threads.id
                   where threads.source = 'email' and triggers.source = 'email' and mandate is not null
                     and triggers.id <> :id and received_at > now() - interval '1 day'""",
                id=trigger.id, thread=trigger.thread_id, author=trigger.author,
            ).one()  # fmt: skip
        if in_chain >= self._settings.chain_limit + spare:
            return f"I take at most {self._settings.chain_limit} mails a day in one chain (email.chain_limit)"
        if by_sender >= self._settings.sender_limit + spare:
            return f"I take at most {self._settings.sender_limit} mails a day from one sender (email.sender_limit)"
        return None

    def gather(self, trigger: Trigger, whole_thread: bool) -> None:
        """A mail's files are stored with it, and it quotes its own history."""

    def acknowledge(self, tx: Tx, trigger: Trigger) -> None:
        """Mail has no receipt quieter than another mail."""

    def refuse(self, tx: Tx, trigger: Trigger, why: str) -> None:
        """Only an allowed sender who has reached a limit is told, and once a day, so that a loop ends here."""
        if permissions_of(self._settings, trigger).refusal is None:
            key = f"mail-limit:{trigger.author.lower()}:{trigger.received_at:%F}"
            text = f"I have not acted on this mail: {why}, in case a program is answering me. Please send it again tomorrow."
            outbox.add(tx, "say", key, trigger, {"text": text})
