"""Starting the program inside a sandbox, and refusing to start without one."""

import contextlib
import sys
import threading

from config.load import load
from workers.sandbox.client import SandboxClient
from workers.sandbox.host import Host
from workers.sandbox.launch import LOADER, Launch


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
