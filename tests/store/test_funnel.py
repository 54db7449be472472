from datetime import UTC, datetime

from router import missteps
from store.intake import triggers
from store.reports import funnel
from store.tasks.entries import Note, Reply
from work import people


def test_the_routers_silence_is_counted_as_that_in_each_of_its_wordings(database, make_trigger):
    with database.tx("acme") as tx:
        endings = {missteps.silence([Note("A batch."), Reply(text)]) for text in ("", "I would say hello.")}
        for ending in endings:
            triggers.close(tx, make_trigger(tx).id, ending, ignored_by="router")
        triggers.close(tx, make_trigger(tx).id, "the initiative x; the Router stayed silent is open")
        counted = funnel.count(tx, people.operator("operator"), datetime.fromtimestamp(0, UTC))
    assert counted.stages == {"silent": 2, "acted": 1}
