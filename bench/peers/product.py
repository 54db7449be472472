"""What the rows need of a product: start it, write to it in a chat, hear it, and kill it."""

import contextlib
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import psutil

from bench.peers.stub import FILES, Stub, Task
from config.errors import SpolaError
from tests.world import is_alive

T = TypeVar("T")

SLOTS = 20
_PATIENCE = 180


class Product(ABC):
    def __init__(self, folder: Path, installed: Path, stub: Stub) -> None:
        self.folder, self.installed, self.stub = folder, installed, stub
        self._heard: list[tuple[float, str]] = []
        self._process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def launch(self) -> None:
        """Starts the program, and does not wait for it."""

    @abstractmethod
    def connect(self) -> bool:
        """Whether it can take a message now."""

    @abstractmethod
    def write(self, chat: str, text: str) -> None:
        """A person's message. A name not used before opens a new chat."""

    def spawn(self, command: Sequence[str | Path], cwd: Path, environ: Mapping[str, str]) -> None:
        """With a scratch home, and none of the caller's keys, proxies or settings."""
        (home := self.folder / "user").mkdir(exist_ok=True)
        clean = {"HOME": str(home), "PATH": f"{self.installed}/bin:/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        with (self.folder / "output.log").open("ab") as log:
            self._process = subprocess.Popen(
                command, cwd=cwd, env={**clean, **environ}, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def notes(self) -> Path:
        (folder := self.folder / "notes").mkdir()
        for name, content in FILES.items():
            (folder / name).write_text(content)
        return folder

    def send(self, task: Task, chat: str | None = None) -> Task:
        task.sent = time.monotonic()
        self.write(chat or task.tag, task.text)
        return task

    def hear(self, text: str) -> None:
        self._heard.append((time.monotonic(), text))
        self.stub.notify()

    def await_answer(self, task: Task) -> float:
        """When the chat showed it."""
        return self.expect(
            lambda: next((at for at, text in self._heard if task.answer in text), 0), f"the answer to {task.tag}"
        )

    def expect(self, condition: Callable[[], T], what: str, every: float = 1) -> T:
        deadline = time.monotonic() + _PATIENCE
        while not (value := self.stub.wait(condition, every)):
            if time.monotonic() > deadline or self._process is None or self._process.poll() is not None:
                raise self.failure(f"{what} never came")
        return value

    def failure(self, why: str) -> SpolaError:
        output = (self.folder / "output.log").read_text(errors="replace")[-3000:]
        said = [text[:300] for _, text in self._heard[-3:]]
        return SpolaError(f"{type(self).__name__}: {why}.\nIt last said: {said}\nThe end of its output:\n{output}")

    def processes(self) -> list[psutil.Process]:
        if self._process is None or self._process.poll() is not None:
            return []
        root = psutil.Process(self._process.pid)
        return [root, *root.children(recursive=True)]

    def sleeper(self) -> psutil.Process | None:
        """The `sleep` command that it is running for a task."""
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                if process.name() == "sleep" and is_alive(process):
                    return process
        return None

    def kill(self) -> None:
        """SIGKILL for it and all that it started. They are frozen first, so that none sees another die."""
        processes = self.processes()
        for act in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    act(process)
        if self._process:
            self._process.wait()
        while any(map(is_alive, processes)):
            time.sleep(0.005)

    def close(self) -> None:
        self.kill()
