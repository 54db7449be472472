from concurrent.futures import ThreadPoolExecutor

from config.settings import Budget
from kernel.models.caller import OverBudget, Payer
from store import spend
from store.spend import ModelCall, Usage
from work.budget import Ledger


def test_reservations_in_parallel_cannot_pass_a_cap_together(database):
    ledger, payer = Ledger(Budget(day=5)), Payer(database, "acme", task="wrk_1")

    def reserve(_):
        try:
            return ledger.reserve(payer, lambda usage: usage.input_tokens / 100, 100, 1000)
        except OverBudget:
            return None

    with ThreadPoolExecutor(8) as pool:
        held = list(filter(None, pool.map(reserve, range(12))))
    ledger.settle(payer, held[0], ModelCall("worker", "some-model", Usage(25), 0.25, 1))
    with database.tx("acme") as tx:
        assert len(held) == 5
        assert [spend.total(tx, account).dollars for account in (*spend.periods(), "task:wrk_1")] == [4.25] * 3
