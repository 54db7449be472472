"""Two running daemons, each with a scripted model. One delegates to the other, and so does the official client."""

import asyncio
import secrets

import httpx
import psycopg
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client

from tests.doubles.model import call, dispatch, steps
from tests.world import Gate, World, until


@pytest.fixture
def other(tmp_path, postgres):
    """Another team's Spola, with a database of its own."""
    name = f"test_{secrets.token_hex(6)}"
    (tmp_path / "other").mkdir()
    with psycopg.connect(postgres.admin_url, autocommit=True) as admin:
        admin.execute(f"create database {name} template spola owner spola")
        world = World(tmp_path / "other", postgres.database_url.replace("/spola?", f"/{name}?"))
        world.settings["workspaces"] = {"acme": {"rules": ["Our launch is called Heron."]}}
        world.settings["workers"]["concurrency"] = 2
        yield world
        world.close()
        admin.execute(f"drop database {name} with (force)")
    print(world.log[-12_000:])
    assert (world.model.violations, "Traceback" in world.log) == ([], False)


def by_task(**scripts):
    return lambda prompt: next(play for word, play in scripts.items() if f"<brief>\n{word}" in prompt.text)(prompt)


def report(status, text):
    return call("report", status=status, text=text)


def key_of(world):
    return world.json("keys", "create", "--scope", "a2a", "--name", "partner")["key"]


def states(world, word):
    return world.sql("select state from workers join sessions using (id) where starts_with(brief, :word)", word=word)


def test_one_spola_delegates_to_another_and_so_does_the_official_client(world, other):
    counting, never = Gate(), Gate()
    world.settings["workers"]["concurrency"] = 1
    address, key = str(other.http.base_url), key_of(other)
    world.workspace["a2a"] = {"library": {"url": address, "key": key}}
    other.settings["workspaces"]["acme"]["a2a"] = {
        "shop": {"url": str(world.http.base_url), "key": key_of(world), "allow_outside": True}
    }
    other.model.router = lambda prompt: [
        call("reply", trigger=move[1]["trigger"], text="Pong.") if move[1]["brief"] == "ping" else move
        for move in dispatch(prompt)
    ]
    other.model.worker = by_task(
        count=steps(
            report("progress", "Halfway along the shelf"),
            counting.before(report("waiting", "With the atlases?")),
            lambda prompt: report("done", f"There are {'42' if 'Atlases too' in prompt.news else '40'} books."),
        ),
        dust=steps(report("progress", "Dusting"), never.before("Done.")),
        bounce=steps(call("delegate", agent="shop", text="again"), lambda prompt: report("failed", prompt.news)),
    )

    def passes_on(prompt):
        return report("done", prompt.batch[-1].text)

    world.model.worker = by_task(
        stock=steps(
            call("delegate", agent="library", text="count the books"),
            call("delegate", agent="library", text="Atlases too"),
            passes_on,
        ),
        tidy=steps(call("delegate", agent="library", text="dust the books")),
        loop=steps(call("delegate", agent="library", text="bounce this"), passes_on),
    )
    world.model.router = lambda prompt: [
        (name, given | {"brief": given["brief"].split()[-1], "repo": "none"}) for name, given in dispatch(prompt)
    ]
    other.start()
    world.start()
    until(lambda: world.sql("select 1 from cursors where name = 'a2a card library'"))

    def shown(words):
        sql = (
            "select 1 from outbox where kind = 'progress' and state = 'sent' and strpos(payload ->> 'text', :words) > 0"
        )
        return until(lambda: world.sql(sql, words=words))

    # Progress, a restart of the waiting side, a question, and the result.
    asked = world.mention("stock")
    shown("Halfway along the shelf")
    assert "A software team's agent" in str(world.model.asked("worker")[0].body["tools"]).replace("\\", "")
    assert states(world, "stock") == ["waiting"]
    world.stop()
    counting.open()
    world.start()
    assert len(world.posted(asked, "There are 42 books.")) == 1
    woken = [prompt.batch for prompt in world.model.asked("worker")[1:]]
    assert [[('standing="bot"' in item.facts, item.text.split()[-1]) for item in batch] for batch in woken] == [
        [(True, "atlases?")],
        [(True, "books.")],
    ]
    assert states(other, "count") == ["done"]
    assert "Heron" not in "".join(prompt.text for prompt in other.model.prompts)

    # Stopping the Worker cancels the remote task.
    asked = world.mention("tidy")
    shown("Dusting")
    world.mention("stop", thread=asked)
    until(lambda: states(other, "dust") == ["stopped"])

    # A task that comes back to where it began is refused.
    world.posted(world.mention("loop"), "this is a cycle of delegations")
    assert world.sql("select id from a2a_tasks") == []
    assert "A delegation: sent" in world.run("why", world.sql("select trigger_id from workers")[0])

    asyncio.run(as_the_official_client(other, address, key))
    never.open()
    assert key not in world.log + "".join(prompt.text for prompt in world.model.prompts)


def message(text, **more):
    parts = [types.Part(text=text)]
    return types.SendMessageRequest(
        message=types.Message(message_id=secrets.token_hex(8), role="ROLE_USER", parts=parts, **more)
    )


def gist(event):
    if event.HasField("artifact_update"):
        return "artifact", event.artifact_update.artifact.parts[0].text.splitlines()[-1]
    status = event.task.status if event.HasField("task") else event.status_update.status
    text = "".join(part.text for part in status.message.parts)
    return types.TaskState.Name(status.state).removeprefix("TASK_STATE_"), text.rpartition("\n")[2]


async def as_the_official_client(other, address, key):
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=40, trust_env=False) as http:
        client = await create_client(address, ClientConfig(httpx_client=http))
        blocking = await create_client(address, ClientConfig(httpx_client=http, streaming=False))

        (answer,) = [event async for event in blocking.send_message(message("ping"))]
        assert (gist(answer), answer.task.artifacts[0].parts[0].text) == (("COMPLETED", "Pong."), "Pong.")

        events = [event async for event in client.send_message(message("count them again"))]
        assert gist(events[0]) == ("SUBMITTED", "")
        assert list(map(gist, events)).count(("WORKING", "Halfway along the shelf")) == 1
        assert gist(events[-1]) == ("INPUT_REQUIRED", "With the atlases?")
        follow_up = message("No", task_id=events[0].task.id)
        assert [gist(event) async for event in client.send_message(follow_up)][-2:] == [
            ("artifact", "There are 40 books."),
            ("COMPLETED", "There are 40 books."),
        ]
        assert states(other, "count") == ["done", "done"]

        # SIGTERM ends an open stream whole, and the task goes on after the restart.
        seen = []
        async for event in client.send_message(message("dust again")):
            seen.append(event)
            if gist(event) == ("WORKING", "Dusting"):
                other.daemon.terminate()
        assert gist(seen[-1]) == ("WORKING", "Dusting")
        assert other.daemon.wait(40) == 0
        assert "timeout graceful shutdown exceeded" not in other.log
        other.start()

        task_id = seen[0].task.id
        async for event in client.subscribe(types.SubscribeToTaskRequest(id=task_id)):
            if event.HasField("task"):
                assert gist(event) == ("WORKING", "Dusting")
                await client.cancel_task(types.CancelTaskRequest(id=task_id))
        assert gist(event)[0] == "CANCELED"
        assert states(other, "dust") == ["stopped", "stopped"]
        listed = await client.list_tasks(types.ListTasksRequest(status="TASK_STATE_CANCELED"))
        assert (listed.total_size, listed.tasks[0].id) == (2, task_id)
