"""How long each page of the console takes over HTTP, with 1,000,000 Triggers and 10,000 Workers stored.

The rows are made up. Only the edge runs, on the embedded PostgreSQL as Spola sets it up, so no seeded Worker is started.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil
import psycopg
from psycopg import sql

from config.load import load
from spola.control import experiences
from spola.daemon.stores import open_stores
from store.access import members
from store.knowledge import facts
from store.knowledge.facts import Statement
from tests.console import scenery
from tests.world import SPOLA, World
from work import people

TRIGGERS, WORKERS, FACTS = 1_000_000, 10_000, 500
ROUNDS, TARGET = 20, 200


def seed(stores, repo):
    """Indexes are built after the rows, which is several times quicker."""
    script = sql.SQL(Path(__file__).with_name("console_seed.sql").read_text())
    with psycopg.connect(stores.embedded.admin_url, dbname="spola", autocommit=True) as admin:
        admin.execute("set session_replication_role = replica; set maintenance_work_mem = '256MB'")
        indexes = admin.execute(
            "select indexname, indexdef from pg_indexes where tablename = 'triggers' and indexdef !~ 'UNIQUE'"
        ).fetchall()
        admin.execute(f"drop index {', '.join(name for name, _ in indexes)}")
        admin.execute(script.format(triggers=TRIGGERS, workers=WORKERS, repo=repo))
        for _, definition in indexes:
            admin.execute(definition)
        with stores.database.tx("acme") as tx:
            for number in range(FACTS):
                text = f"Service {number} is deployed by team {number % 9}."
                facts.add(tx, Statement(text=text, audience="team", author="Ada", source="terminal"))
            seen = scenery.fill(tx, stores.config, repo)
        admin.execute("vacuum analyze")
        admin.execute("checkpoint")
    return seen


def pages(seen, repo):
    """Each with the experience that it is seen in, and the words that show that it is the right page."""
    worker, space = f"workers/wrk_{WORKERS:012}", f"space?name={repo}"
    plain = {
        "Now": ("", "Speed up service"),
        "Chat": (f"chat/{seen.asked.thread_id}", "Two things"),
        "Cards": ("cards", "cache[key]"),
        "Workers": ("workers", "Speed up service"),
        "Workers, a search": ("workers?q=service+4242", "service 4242"),
        "Worker, 1,000 steps": (worker, "Earlier steps"),
        "Worker's story": (f"{worker}/story", "looks slow"),
        "Worker's diff": (f"{worker}/diff", "diff"),
        "Triggers": ("triggers", "looks slow"),
        "Triggers, a month, by verdict": ("triggers?period=month&stage=model", "it is chatter"),
        "Triggers, a search that finds nothing": ("triggers?q=nowhere+to+be+found", "Look further back"),
        "Triggers, the oldest": ("triggers?before=5000", "looks slow"),
        "Triggers, a Slack link": ("triggers?q=https://slack.test/archives/C1/p1700000000000001", "Nothing matches"),
        "A Trigger's why": (f"triggers/trg_{TRIGGERS // 2 - 25:012}", "It started"),
        "Shadow report": ("shadow", "would have said"),
        "Schedules": ("schedules", "open pull requests"),
        "A schedule": (f"schedules/{seen.schedule.id}", "Next runs"),
        "Knowledge": ("memory", "deployed by"),
        "Knowledge, a search by words": ("memory?q=who+deploys+service+42", "Service 42"),
        "A fact": (f"facts/{seen.fact.id}", "It rests on"),
        "Initiatives": ("initiatives", "Checkout rewrite"),
        "An initiative": (f"initiatives/{seen.initiative.id}", "Decided"),
        "Briefing": ("briefing", "payment is next"),
        "Prompts": ("prompts", "Version 1"),
        "Spaces": ("spaces", "shop"),
        "A space's documents": (space, "checkout.py"),
        "A document": (f"{space}&path=AGENTS.md", "before you publish"),
        "A space's history": (f"{space}&tab=history", "Speed up service"),
        "A space's Workers": (f"{space}&tab=work", "Speed up service"),
        "Agents": ("agents", "coder"),
        "An agent": ("agents/coder", "Prompt"),
        "Usage": ("usage", "made-up"),
        "Usage, 90 days": ("usage?days=90", "made-up"),
        "Experiences": ("experiences", "Use Quest"),
    }
    yield from ((name, "work", path, words) for name, (path, words) in plain.items())
    yield "Now, with levels", "quest", "", "Legend"
    for skin in ("work", "quest", "journal", "space-explorer"):
        yield f"Outcomes, {skin}", skin, "outcomes", "Speed up service"


def processor_seconds(world):
    """Of the daemon, PostgreSQL and git. A busy machine stretches the time on the clock far more than this."""
    postmaster = psutil.Process(int((world.home / "servers/postgresql/postmaster.pid").read_text().split()[0]))
    total = 0
    for process in {*world.processes(), postmaster, *postmaster.children()}:
        try:
            total += sum(process.cpu_times()[:4])
        except psutil.NoSuchProcess:
            continue
    return total


def measure(world, stores, seen):
    slow = []
    print(f"{'ms':<40} {'first':>6} {'p50':>6} {'p95':>6} {'CPU':>6}")
    with httpx.Client(base_url=world.http.base_url, follow_redirects=True, trust_env=False, timeout=60) as client:
        client.get(world.json("console", "--as", "Ada")["url"], follow_redirects=False)
        for name, skin, path, words in pages(seen, str(world.source)):
            with stores.database.tx("acme") as tx:
                experiences.choose(tx, people.of_member(tx, members.get(tx, "Ada")), skin)
            took, used = [], processor_seconds(world)
            for _ in range(1 + ROUNDS):
                began = time.monotonic()
                response = client.get(f"/w/acme/{path}")
                took.append((time.monotonic() - began) * 1000)
                assert response.status_code == 200 and words in response.text, name
            used = (processor_seconds(world) - used) * 1000 / len(took)
            p95 = statistics.quantiles(took[1:], n=20, method="inclusive")[-1]
            print(f"{name:<40} {took[0]:6.0f} {statistics.median(took[1:]):6.0f} {p95:6.0f} {used:6.0f}", flush=True)
            slow += [name] if p95 >= TARGET else []
    print(f"p95 of {TARGET} ms or more: {'; '.join(slow) or 'none'}. Load {os.getloadavg()[0]:.1f}")
    return slow


def main():
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, {ROUNDS} requests a page after the first")
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder))
        world.command, world.settings["workspaces"] = SPOLA, {"acme": {"spaces": {str(world.source): {}}}}
        world.save()
        try:
            with open_stores(load(home=world.home, environ=world.env)) as stores:
                began = time.monotonic()
                seen = seed(stores, str(world.source))
                print(f"{TRIGGERS:,} Triggers and {WORKERS:,} Workers seeded in {time.monotonic() - began:.0f} s")
                world.start("--role", "edge", healthy=False)
                slow = measure(world, stores, seen)
                world.stop()
        finally:
            world.close()
    sys.exit(bool(slow))


if __name__ == "__main__":
    main()
