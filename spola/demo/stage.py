"""What the demo runs on: a scratch data folder, a small repository, and a model."""

import json
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from config.load import Config, load
from spola.daemon import programs
from spola.demo import scripted_model
from store.git import git
from workers.environments.host import Host


@dataclass(frozen=True)
class Stage:
    config: Config
    shop: Path
    host: Host
    scripted: bool
    sandbox_problem: str | None

    def run_tests(self, branch: str) -> tuple[bool, str]:
        """On a fresh copy of the branch, in the sandbox: the demo takes no Worker's word for it."""
        with tempfile.TemporaryDirectory(dir=self.config.home) as folder:
            git(self.shop, "archive", "-o", archive := Path(folder, "branch.tar"), branch)
            environment = self.host.open(Path(folder, "check"), "default", None, threading.Event())
            try:
                environment.write("branch.tar", archive)
                done = environment.run("tar xf branch.tar && python3 -m unittest", timeout=60)
            finally:
                environment.close()
        return done.exit == 0, done.output.strip()


@contextmanager
def set_stage(scripted: bool) -> Iterator[Stage]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="spola-demo-"))).resolve()
        home, shop, file = folder / "data", folder / "shop", folder / "spola.toml"
        home.mkdir(mode=0o700)
        _make_shop(shop)
        file.write_text("")
        bwrap = programs.bubblewrap()
        plain = load(file, home)
        problem = Host(plain, bwrap).problem()
        # With no sandbox, only the script's own few commands may run: a real model's never do.
        scripted = scripted or bool(problem) or not (plain.router_model and plain.worker_model)
        lines = ["[budget]", "task = 1", "day = 2", "[workers]", "concurrency = 3"]
        lines += ['environment = "unconfined"'] if problem else []
        if scripted:
            url = stack.enter_context(scripted_model.serve())
            lines += ["[models.default]", 'api = "openai-chat"', 'name = "scripted"', f"base_url = {json.dumps(url)}"]
            os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1"
        file.write_text("\n".join(lines))
        config = load(file, home)
        yield Stage(config, shop, Host(config, bwrap), scripted, problem)


def _make_shop(shop: Path) -> None:
    shop.mkdir()
    for template in (Path(__file__).parent / "shop").glob("*.txt"):
        (shop / template.stem).write_text(template.read_text())
    git(shop, "init", "--quiet", "--initial-branch=main", "--template=")
    git(shop, "add", ".")
    git(shop, "commit", "--quiet", "--no-gpg-sign", "--no-verify", "-m", "Open the shop")
