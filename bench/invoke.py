"""How long Invoke takes with 100,000 facts in a workspace. Run: python -m bench.invoke [--help]

The 1,000 facts of bench/recall are stored and embedded as any fact is. Each other one joins the first half of one of them
to the second half of another, with the terms of those halves and the normalised sum of the two facts' vectors. So every
word is about 100 times as common as in the set. They are loaded in bulk.
"""

import argparse
import contextlib
import os
import random
import statistics
import time
from pathlib import Path

import psutil

from bench.recall.stage import WORKSPACE, questions, staged
from config.settings import Memory
from memory import invoke
from memory.search import Search
from ports import audience
from store.database import Database, Tx
from store.knowledge import fact_index, lexemes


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


def _fill(tx: Tx, total: int) -> None:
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
        "analyze made, fact_vectors",
        """insert into facts (id, text, digest, audience, confidence, author, source, trigger_ids)
           select id, text, id, audience, 1, 'Member', 'terminal', '{}' from made""",
        "analyze facts",
        "insert into fact_index (key, fact_id, audience, terms, embedded) select key, id, audience, terms, true from made",
        "analyze fact_index",
        """insert into fact_terms (term, key, audience)
           select term, key, audience from made, unnest(terms) term order by term collate "C", audience, key""",
        """insert into fact_vectors (key, space, audience, embedding)
           select made.key, a.space, made.audience, l2_normalize(a.embedding + b.embedding)
           from made join fact_vectors a on a.key = first join fact_vectors b on b.key = second""",
    ):
        tx.run(statement)


def _work(pids: list[int]) -> float:
    """Their processor seconds so far, by Linux's clock for each process. psutil's figures move in steps of 10 ms."""
    total = 0.0
    for pid in pids:
        with contextlib.suppress(OSError):  # It has ended.
            total += time.clock_gettime(~pid << 3 | 2)
    return total


def _milliseconds(database: Database, search: Search, text: str, seen_by: str, pids: list[int]) -> list[float]:
    """By the clock; then of processor time: in all, and to embed the text."""
    worked, began = _work(pids), time.perf_counter()
    query = search.prepare(text, 20, WORKSPACE)
    embedded = _work(pids)
    with database.tx(WORKSPACE) as tx:
        invoke.context(tx, search, [query], audience.visible_to(seen_by), Memory().tokens)
    if query.shortfall:
        raise SystemExit(query.shortfall)
    return [1000 * seconds for seconds in (time.perf_counter() - began, _work(pids) - worked, embedded - worked)]


def main() -> None:
    parser = argparse.ArgumentParser(description="How long Invoke takes.")
    parser.add_argument("facts", nargs="?", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="a folder in which the store is kept for the next run")
    options = parser.parse_args()
    began, asked = time.monotonic(), [question.text for question in questions("tune")]
    briefs = [" ".join(asked[at : at + 6]) for at in range(0, len(asked) - 5, 2)]
    with staged(keep=options.keep) as (database, search):
        with database.tx(WORKSPACE) as tx:
            if fresh := not tx.value("select exists (select from facts where source = 'terminal')"):
                _fill(tx, options.facts)
        if fresh:
            with database.connect() as connection:
                connection.autocommit = True
                connection.execute("vacuum analyze facts, fact_index, fact_terms, fact_vectors")  # As autovacuum would.
        with database.tx(WORKSPACE) as tx:
            count, backend = tx.run("select count(*), pg_backend_pid() from fact_vectors").one()
        print(f"{count:,} facts, after {time.monotonic() - began:.0f} s; p50 / p95 in ms", flush=True)
        search.prepare("awake?", 20, WORKSPACE)
        pids = list({os.getpid(), backend, *(child.pid for child in psutil.Process().children())})
        for name, texts, seen_by in (
            ("a question, for the team", asked, audience.TEAM),
            ("a question, for the public (5% of the facts)", asked, audience.PUBLIC),
            ("six questions as one text, for the team", briefs, audience.TEAM),
        ):
            runs = zip(*(_milliseconds(database, search, text, seen_by, pids) for text in texts), strict=True)
            whole, work, model = (f"{statistics.median(x):.0f} / {statistics.quantiles(x, n=20)[-1]:.0f}" for x in runs)
            print(
                f"{name}: {whole} (processor {work}, of which embedding {model}; load {os.getloadavg()[0]:.0f})",
                flush=True,
            )


if __name__ == "__main__":
    main()
