"""How long Invoke takes with 100,000 facts in a workspace. Run: python -m bench.invoke [FACTS]

The 1,000 facts of bench/recall are stored and embedded as any fact is. Each other one joins the first half of one of them
to the second half of another, with the terms of those halves and the normalised sum of the two facts' vectors. So every
word is about 100 times as common as in the set. They are loaded in bulk, and the vector index is then built afresh.
"""

import random
import statistics
import sys
import time

from bench.recall.stage import WORKSPACE, questions, staged
from config.memory import Memory
from memory import invoke
from memory.search import Search
from store import audience, fact_index, fact_vectors, lexemes
from store.database import Database, Tx

_ROUNDS = 4


def _halves(tx: Tx) -> int:
    tx.run("create temporary table halves (place int, side int, key bigint, text text, terms text[]) on commit drop")
    rows = tx.run("select key, text, terms from fact_index join facts on id = fact_id order by source").all()
    for place, (key, text, terms) in enumerate(rows):
        middle = max(text.rfind(" ", 0, len(text) // 2 + 4), 0) or len(text) // 2
        for side, half in enumerate((text[:middle], text[middle:])):
            own = [term for term in lexemes.of_fact(tx, half) if term in terms]
            tx.run(
                "insert into halves values (:place, :side, :key, :text, :terms)",
                place=place, side=side, key=key, text=half, terms=own,
            )  # fmt: skip
    return len(rows)


def _fill(tx: Tx, space: fact_vectors.Space, total: int) -> None:
    tx.run("set local maintenance_work_mem = '512MB'")
    tx.run("set local work_mem = '128MB'")
    real, draw = _halves(tx), random.Random(1)
    pairs = draw.sample(range(real * real), total - real)
    ids = [f"fct_made{pair}" for pair in pairs]
    tx.run("analyze halves")
    tx.run(
        """create temporary table made on commit drop as
           select id, given.key, audience, a.text || b.text as text, a.key as first, b.key as second,
                  array(select distinct unnest(a.terms || b.terms || cast(:every as text))) as terms
           from unnest(cast(:ids as text[]), cast(:keys as bigint[]), cast(:audiences as text[]), cast(:pairs as int[]))
                    given (id, key, audience, pair)
           join halves a on a.side = 0 and a.place = pair / :real join halves b on b.side = 1 and b.place = pair % :real""",
        ids=ids, keys=list(map(fact_index.key_of, ids)), pairs=pairs, real=real, every=fact_index.EVERY_FACT,
        audiences=draw.choices(["team", "private:dm", "public"], [85, 10, 5], k=len(ids)),
    )  # fmt: skip
    for statement in (
        f"drop index {space.name}",
        "analyze made, fact_vectors",
        """insert into facts (id, text, digest, audience, confidence, author, source, trigger_ids)
           select id, text, id, audience, 1, 'Member', 'terminal', '{}' from made""",
        "analyze facts",
        "insert into fact_index (key, fact_id, audience, terms, embedded) select key, id, audience, terms, true from made",
        "analyze fact_index",
        """insert into fact_terms (term, key, audience)
           select term, key, audience from made, unnest(terms) term order by term collate "C", key""",
        """insert into fact_vectors (key, space, audience, embedding)
           select made.key, a.space, made.audience, l2_normalize(a.embedding + b.embedding)
           from made join fact_vectors a on a.key = first join fact_vectors b on b.key = second""",
    ):
        tx.run(statement)
    fact_vectors.build_index(tx, space)


def _milliseconds(database: Database, search: Search, text: str, seen_by: str) -> float:
    began = time.perf_counter()
    query = search.prepare(text, 20)
    with database.tx(WORKSPACE) as tx:
        invoke.context(tx, search, [query], audience.visible_to(seen_by), Memory().tokens)
    if query.shortfall:
        raise SystemExit(query.shortfall)
    return (time.perf_counter() - began) * 1000


def main(total: int = 100_000) -> None:
    began, asked = time.monotonic(), [question.text for question in questions("tune")]
    briefs = [" ".join((asked * 2)[at : at + 6]) for at in range(len(asked))]
    with staged() as (database, search):
        probe = search.prepare("which model?", 20)
        with database.tx(WORKSPACE) as tx:
            _fill(tx, fact_vectors.space_of(tx, probe.model, len(probe.vector)), total)
        with database.connect() as connection:
            connection.autocommit = True
            connection.execute(
                "vacuum analyze facts, fact_index, fact_terms, fact_vectors"
            )  # As autovacuum soon would.
        with database.tx(WORKSPACE) as tx:
            print(f"{tx.value('select count(*) from fact_vectors'):,} facts, after {time.monotonic() - began:.0f} s")
        for name, texts, seen_by in (
            ("a question, for the team", asked, audience.TEAM),
            ("a question, for the public (5% of the facts)", asked, audience.PUBLIC),
            ("six questions as one text, for the team", briefs, audience.TEAM),
        ):
            times = [_milliseconds(database, search, text, seen_by) for text in texts * _ROUNDS]
            p95 = statistics.quantiles(times, n=20)[-1]
            print(f"{name}: p50 {statistics.median(times):.0f} ms, p95 {p95:.0f} ms, of {len(times)}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
