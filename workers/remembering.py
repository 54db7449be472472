"""What a Worker's session opens with: its agent's approved prompt, and its share of the memory."""

from memory import invoke
from memory.search import Query
from ports import audience
from store.database import Tx
from store.intake import triggers
from store.knowledge import prompts
from store.tasks import workers
from workers.run_context import RunContext

_PATIENCE = 5


class Remembering:
    def __init__(self, run: RunContext) -> None:
        self._run, self._queries = run, list[Query]()
        worker = run.worker
        with run.lease.tx() as tx:
            self.prompt: str = tx.value("select text from session_prompts where session_id = :id", id=worker.id)
            if opening := self.prompt is None:
                self.prompt = prompts.in_force(tx, run.agent.name, run.agent.prompt)
                tx.run(
                    "insert into session_prompts (session_id, text) values (:id, :text)", id=worker.id, text=self.prompt
                )
            if invoke.has_memory(tx):
                request = triggers.get(tx, worker.trigger_id).text
                self._queries = [Query(text[:2000]) for text in (request, f"{worker.title}\n{worker.brief}")]
                opening = opening or not tx.value(
                    "select exists (select from entries where session_id = :id)", id=worker.id
                )
        if opening and self._queries:
            run.working_copy.checkout.learn_reach()
            self._queries = [run.search.prepare(query.text, _PATIENCE, run.lease.workspace) for query in self._queries]

    def context(self, tx: Tx, most_tokens: int) -> str:
        if not self._queries:
            return ""
        worker, tokens = workers.get(tx, self._run.worker.id), min(self._run.config.settings.memory.tokens, most_tokens)
        return invoke.context(
            tx, self._run.search, self._queries, audience.visible_to(worker.reach), tokens, worker.initiative_id
        )
