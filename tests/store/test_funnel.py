from datetime import UTC, datetime

from ports.events import Message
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


def test_a_channel_without_a_name_is_shown_as_no_place(database, make_trigger):
    with database.tx("acme") as tx:
        ids = [make_trigger(tx).id for _ in range(2)]
        for trigger_id, name in zip(ids, ("", "bugs"), strict=True):
            triggers.add_data(tx, trigger_id, Message(channel_name=name))
        found = funnel.with_ids(tx, people.operator("operator"), ids)
    assert [found[trigger_id].place for trigger_id in ids] == [None, "#bugs"]
