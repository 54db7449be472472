"""Starting the program inside a sandbox, and refusing to start without one."""

import ast
import contextlib
import marshal
import sys
import threading

from config.load import load
from workers.sandbox import client, ssh
from workers.sandbox.client import SandboxClient
from workers.sandbox.host import Host
from workers.sandbox.launch import LOADER, Launch, program


def test_a_python_that_cannot_read_our_bytecode_gets_the_source(tmp_path):
    # Its marshal loads the list of modules, and fails on bytecode.
    marshal = "types.SimpleNamespace(load=m.load, loads=lambda data, loads=m.loads: list(loads(data)))"
    other = f"sys.modules['marshal'] = {marshal}; sys.implementation.cache_tag = 'other'"
    pretend = f"import sys, types, marshal as m; {other}; {LOADER[-1]}"
    launch = Launch([sys.executable, *LOADER[:-1], pretend], str(tmp_path), {"HOME": str(tmp_path)})
    with contextlib.closing(SandboxClient(launch, tmp_path, threading.Event())) as inside:
        assert inside.run("echo alive").output == "alive\n"


def test_with_no_sandbox_it_refuses_unless_unconfined_is_named(tmp_path):
    assert "workers.environment" in Host(load(home=tmp_path, environ={}), None).problem()
    (tmp_path / "spola.toml").write_text('[workers]\nenvironment = "unconfined"')
    assert Host(load(home=tmp_path, environ={}), None).problem() is None


def test_what_is_sent_to_an_old_python_evaluates_no_union_of_types():
    names = [f"workers.{name}" for name in ssh._MODULES] + [
        f"workers.sandbox.inside.{name}" for name in client._MODULES
    ]
    for name, _, source in marshal.loads(program(*names, oldest_minor=8).partition(b"\n")[2]):
        ast.parse(source, feature_version=(3, 8))
        assert " | None" not in source or "from __future__ import annotations" in source, name
