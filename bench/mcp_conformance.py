"""The public MCP conformance suite against Spola's routes, on the embedded store, in a network namespace of its own.

The suite cannot send a key, so one is added to its requests on their way in. Nothing else stands between.
It exits with 1 if a check fails that mcp_conformance.toml does not name, or if a scenario is missing from the results.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import httpx
import uvicorn

from config.load import load
from config.process import paths, programs
from memory.search import Search
from spola.daemon.stores import open_stores
from spola.web.app import create_app
from spola.web.front import Front
from store.access import keys
from tests.world import until

VERSION = "0.2.0-alpha.12"  # The stable line knows neither protocol 2026-07-28 nor authorization servers.
URL = "http://127.0.0.1:8420"
EXPECTED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())


def suite():
    node, folder = (
        programs.installed("node", ["nodejs 24.*"]) / "bin",
        paths.cache_folder() / f"mcp-conformance-{VERSION}",
    )
    program = folder / "node_modules/.bin/conformance"
    if not program.exists():
        install = [node / "npm", "install", "--prefix", folder, "--ignore-scripts"]
        env = os.environ | {"PATH": f"{node}:{os.environ['PATH']}"}
        subprocess.run([*install, f"@modelcontextprotocol/conformance@{VERSION}"], env=env, check=True)
    return [node / "node", program]


def with_key(app, secret):
    async def keyed(scope, receive, send):
        if scope["path"] == "/mcp":
            scope["headers"].append((b"authorization", f"Bearer {secret}".encode()))
        await app(scope, receive, send)

    return keyed


def authorize(command, http, secret, results):
    """Plays the person who opens the link and pastes a key."""
    client = http.post("/oauth/register", json={"redirect_uris": ["http://127.0.0.1:3000/callback"]}).json()
    options = ["--url", URL, "--client-id", client["client_id"], "--resource", f"{URL}/mcp", "-o", results]
    with subprocess.Popen([*command, "authorization", *options], stdout=subprocess.PIPE, text=True, env={}) as process:
        for line in process.stdout:
            if line.startswith(f"{URL}/oauth/authorize?"):
                http.post(http.get(line.strip()).url, data={"key": secret})


def run(command, folder):
    (folder / "spola.toml").write_text('[memory]\nembeddings = "none"')
    config, results = load(home=folder, environ={}), folder / "results"
    with (
        open_stores(config) as stores,
        httpx.Client(base_url=URL, trust_env=False, follow_redirects=True, timeout=120) as http,
    ):
        with stores.database.tx("default") as tx:
            _, secret = keys.create(tx, "conformance", ["mcp"])
        app = create_app(Front(config, stores.database, {}, Search(config, stores.database)), {})
        server = uvicorn.Server(uvicorn.Config(with_key(app, secret), port=8420, lifespan="off", log_level="error"))
        threading.Thread(target=server.run, daemon=True).start()
        until(lambda: server.started)
        authorize(command, http, secret, results)
        subprocess.run(
            [*command, "server", "--url", f"{URL}/mcp", "--suite", "all", "-o", results], capture_output=True, env={}
        )
    return {
        re.sub(r"-\d{4}-\d\d-\d\dT.*", "", file.parent.name): json.loads(file.read_text())
        for file in sorted(results.glob("**/checks.json"))
    }


def judge(command, results):
    listed = subprocess.run(
        [*command, "list", "--server", "--authorization"], capture_output=True, text=True, check=True
    )
    sound = True
    for name in re.findall(r"^  - (\S+)", listed.stdout, re.MULTILINE):
        if why := next((why for pattern, why in EXPECTED["scenarios"].items() if fnmatchcase(name, pattern)), None):
            print(f"n/a   {name}: {why}")
            continue
        checks = next((found for folder, found in results.items() if folder.endswith(name)), [])
        passed = [check for check in checks if check["status"] == "SUCCESS"]
        unmet = [check for check in checks if check["status"] in ("FAILURE", "WARNING")]
        failed = [check for check in unmet if check["id"] not in EXPECTED["checks"]]
        print(f"{'FAIL' if failed or not passed else 'pass'}  {name}: {len(passed)} checks passed")
        for check in unmet:
            why = EXPECTED["checks"].get(check["id"])
            print(f"        {'known' if why else check['status']} {check['id']}: {why or check.get('errorMessage')}")
        sound = sound and bool(passed) and not failed
    return sound


def main():
    command = suite()
    if sys.argv[1:] != ["--inside"]:
        programs.server("postgres")  # Nothing can be downloaded from inside.
        user = ["--map-current-user", "--keep-caps"] if os.getuid() else []
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, "-m", __spec__.name, "--inside"]
        os.execvp("unshare", ["unshare", *user, "--net", *inside])
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if judge(command, run(command, Path(folder))) else 1)


if __name__ == "__main__":
    main()
