"""Writes the fixtures of one format version: `python -m tests.formats.make NUMBER`. The model is scripted.

The folder of a released version is never written again: it stands for what users have on their disks.
"""

import gzip
import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from config import agent_folders
from config.process import programs
from config.secrets.redact import Redactor
from ports.mandate import Mandate
from spola.daemon.embedded import Embedded
from store import agents, outbox
from store.access import keys, members, sign_ins
from store.backup import backups
from store.database import Database
from store.intake import cursors, schedules, triggers
from store.knowledge import briefings, initiatives, prompts
from store.tasks import a2a_tasks, patrols, spills, workers
from tests.agent_folders import SCRIBE, as_bytes
from tests.doubles.model import call
from tests.formats import stored
from tests.world import DONE, World, until
from work.tasks import remote_tasks
from work.tasks.tree import create_worker


def scripted_worker(prompt):
    if "review" in prompt.tools:
        return call("review", verdict="pass", notes="Sound.")
    if "tidy the shelf" in prompt.text:
        return call("report", status="waiting", text=stored.QUESTION)
    publish = call("open_pull_request", title="State the leave", body="Why.")
    return [call("write_file", path="leave.md", content=stored.DOCUMENT), publish, DONE]


def live(world):
    """The real daemon leaves a Worker that waits, a reviewed and merged card, and a request that nobody has read."""
    world.model.worker = scripted_worker
    world.posted(world.start().mention("tidy the shelf"), stored.QUESTION)
    world.run("spaces", "create", "handbook", "--documents", "--reviewer", "reviewer")
    world.mention("write down the leave")
    (card,) = until(lambda: world.sql("select id from cards where state = 'proposed'"))
    world.settle()
    world.run("cards", "approve", card)
    world.run("memory", "add", stored.FACT)
    world.run("schedules", "add", "0 9 * * 1", "Stand-up", "--remind", "--channel", "C0GENERAL", "--time-zone", "UTC")
    world.settle()
    world.run("pause")
    world.mention(stored.REQUEST)
    world.judged()
    world.stop()


def fill(tx):
    """What would take other services to bring about, through the store's own functions."""
    waiting, author, *_ = sorted(workers.every(tx), key=lambda worker: (worker.state != "waiting", worker.agent))
    request, (schedule,) = triggers.get(tx, waiting.trigger_id), schedules.live(tx)
    member = members.add(tx, "Tester", "admin")
    members.link(tx, member, "github:tester")
    key, _ = keys.create(tx, "editor", ["mcp", "a2a"], member.id)
    keys.issue_token(tx, key.id, "refresh")
    sign_ins.add(tx, "session", "long expired", sign_ins.Holder(member.id), 3600)
    initiative = initiatives.open_(tx, "Spring cleaning", "team", member.id)
    sign_ins.open_mcp_session(tx, key.id, member.id, "coder", initiative.id, "team")
    a2a_tasks.ensure(tx, author.thread_id, key.id, "a-context")
    tx.run("update a2a_tasks set state = 'completed'")
    files = as_bytes(SCRIBE | {"agent.toml": 'description = "Writes the changelog."'})
    agents.put(tx, agent_folders.parse("scribe", files), files, agents.Origin("/srv/scribe"), "operator")
    prompts.add(tx, "scribe", "You write short changelogs.", SCRIBE["prompt.md"].strip(), "operator", "Shorter.")
    briefings.put(tx, "All is quiet.", "Quiet.")
    cursors.put(tx, "email:INBOX", {"validity": 1, "uid": 7})
    members.choose_experience(tx, "person", member.id, "quest")
    spills.put(tx, "A long output.\n" * 20, "team", session_id=author.id)
    workers.put_checkpoint(tx, author.id, workers.Checkpoint("host", "a-digest"), None)
    patrols.claim_reading(tx, author.id, 1, 0)
    patrols.record(tx, author.id, patrols.Verdict("model", "fine", "It is advancing.", 1), 1, None)
    remote_tasks.start(tx, author, "library", "Find the rule.", [], 60, None)
    remote_tasks.after_end(tx, author)
    schedules.skip(tx, schedule, {"missed": datetime.now(UTC)}, "Spola was down")
    schedules.set_state(tx, schedule.id, "paused")

    create_worker(tx, request, "Sweep", "Sweep the floor.", None, Mandate())
    outbox.add(tx, "say", "unsent", request, {"text": stored.UNSENT}, urgent=True)
    tx.run("update workspaces set paused = false")
    tx.run("insert into parts (node, role, backend) values ('host', 'router', 0) on conflict do nothing")


def scrubbed(content, world):
    content = content.replace(bytes(world.home), stored.HOME.encode())
    content = re.sub(rb"(?<=[\t\n'\"])%b(?=[-:/\t'\"])" % re.escape(socket.gethostname().encode()), b"host", content)
    assert bytes(world.folder) not in content and bytes(stored.FOLDER.parents[1]) not in content
    return gzip.compress(content, mtime=0)


def make(folder):
    folder.mkdir(exist_ok=True)
    shutil.copy(stored.FOLDER / "spola.toml", folder)
    (folder / "settings.json").write_text(json.dumps(stored.values_of(folder / "spola.toml"), indent=1) + "\n")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        world = World(Path(scratch).resolve())
        del world.workspace["github"]
        world.env |= {"LOGNAME": "operator"}
        try:
            with Embedded(world.home) as server:
                server.ensure_postgres()
                live(world)
                database = Database(server.database_url, Redactor())
                with database.tx("acme") as tx:
                    fill(tx)
                empty = [table for table, rows in stored.counts(database).items() if not rows]
                assert not empty, f"give these tables a row in `fill`: {empty}"
                backup = backups.take(database, world.folder / "backup", world.home).file
                database.close()
                command = [programs.server("pg_dump"), "--inserts", server.admin_url.replace("/postgres?", "/spola?")]
                dump = subprocess.run(command, check=True, capture_output=True).stdout
            dump = re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump)  # These lines are for psql alone.
            (folder / "database.sql.gz").write_bytes(scrubbed(dump, world))
            (folder / "spola.backup").write_bytes(scrubbed(gzip.decompress(backup.read_bytes()), world))
        finally:
            world.close()


if __name__ == "__main__":
    (number,) = sys.argv[1:]
    make(stored.FOLDER / number)
