import json
import secrets

import pytest

from bench.watchdog_traces import has_failed
from ports.mandate import Mandate
from store.tasks import entries, workers
from store.tasks.entries import Call, Reply, Result
from work.tasks.tree import create_worker


class Watched:
    """A Worker whose log the test writes."""

    def __init__(self, database, make_trigger):
        self.database = database
        with database.tx("acme") as tx:
            self.id = create_worker(tx, make_trigger(tx), "Fix the total", "It is wrong.", "acme/shop", Mandate()).id

    def runs(self, command="make", result="no makefile\n[exit code 2]", times=1):
        """Returns the last entry's number. With no result, the command is still running."""
        with self.database.tx("acme") as tx:
            for _ in range(times):
                call = Call(secrets.token_hex(4), "shell", json.dumps({"command": command}))
                workers.count_step(tx, self.id)
                entries.append(tx, self.id, Reply("", (call,)))
                if result:
                    entries.append(tx, self.id, Result(call.id, result, unsuccessful=has_failed(result)))
            return tx.value("select max(seq) from entries")

    def sql(self, statement):
        with self.database.tx("acme") as tx:
            result = tx.run(statement)
            return list(result.scalars()) if result.returns_rows else []

    @property
    def remedies(self):
        return self.sql("select action from verdicts where void is null and action <> 'fine' order by seq")


@pytest.fixture
def worker(database, make_trigger):
    return Watched(database, make_trigger)
