"""What an agent, and those above it, leave to a Worker."""

from types import SimpleNamespace

from config import agent_folders
from config.settings import Settings
from config.tables.workers import TOOLS
from workers.run_context import RunContext, hosts_of


def agent(manifest):
    return agent_folders.parse(
        "some", {"agent.toml": f"description = 'An agent.'\n{manifest}".encode(), "prompt.md": b"Work."}
    )


def run(own, *above):
    return RunContext(SimpleNamespace(settings=Settings()), *[None] * 6, own, None, above)


def test_a_child_gets_the_least_of_its_lines_tools_hosts_and_limits():
    parent = agent(
        "tools = ['spawn', 'read_file']\nhosts = ['a.test', 'b.test']\nlimits = {iterations = 7, time = '9h'}"
    )
    child = agent("tools = ['shell', 'read_file', 'fetch']\nhosts = ['b.test', 'c.test']\nlimits = {iterations = 50}")
    below = run(child, parent)
    assert [tool for tool in TOOLS if below.allows(tool)] == ["read_file", "report"]
    assert (hosts_of(child, (parent,)), below.limits.iterations, below.limits.time) == (("b.test",), 7, 3600)


def test_an_agent_has_what_it_needs_to_answer_its_children_and_to_end_a_review():
    allows = run(agent("tools = ['spawn']")).allows
    assert [tool for tool in TOOLS if allows(tool)] == ["report", "spawn", "message_worker", "stop_worker", "review"]
