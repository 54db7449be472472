"""OpenSSH's real server on loopback, with its own keys, behind a relay that can drop connections."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import psutil

from tests.ports import free_port
from tests.programs import require
from tests.world import until

_UID = 65531


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


class Sshd:
    """Under root, it runs as an account that exists only in its own mount namespace."""

    def __init__(self, bwrap):
        # Not under pytest's folder, which that account may not enter.
        self.folder = folder = Path(tempfile.mkdtemp(prefix="spola-sshd-"))
        self.down, self._port, self._pairs = False, free_port(), []
        self._listener = socket.create_server(("127.0.0.1", 0))
        port = self._listener.getsockname()[1]
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {make_key(folder / 'host_key')}")
        make_key(folder / "key")
        (folder / "home").mkdir()
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self._port}\nHostKey {folder}/host_key\nAuthorizedKeysFile {folder}/key.pub\n"
            "PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nKexAlgorithms curve25519-sha256\n"
            f"SetEnv PATH={bwrap.parent}:/usr/bin:/bin HOME={folder}/home FAR_SECRET=far-secret\n"
            # As many a login shell does, this one prints something first.
            'ForceCommand echo Welcome; printf "to the remote machine"; eval "$SSH_ORIGINAL_COMMAND"\n'
        )
        user, prefix = getpass.getuser(), []
        if os.geteuid() == 0:
            user = "far"
            (folder / "passwd").write_text(f"far:*:{_UID}:{_UID}::{folder}/home:/bin/sh\n")
            for path in (folder, *folder.iterdir()):
                os.chown(path, _UID, _UID)
            prefix = [bwrap, "--dev-bind", "/", "/", "--ro-bind", folder / "passwd", "/etc/passwd"]
            prefix += ["setpriv", f"--reuid={_UID}", f"--regid={_UID}", "--clear-groups"]
        self.settings = {
            "host": "127.0.0.1", "port": port, "user": user, "identity_file": str(folder / "key"),
            "known_hosts": str(folder / "known_hosts"), "folder": "~/far workers",
        }  # fmt: skip
        self.workers = folder / "home" / "far workers"
        with (folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                [*prefix, require("sshd"), "-D", "-e", "-f", folder / "sshd_config"], stderr=log
            )
        until(lambda: "listening" in (folder / "log").read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, (folder / "log").read_text()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                if self.down:
                    near.close()
                    continue
                far, dropped = socket.create_connection(("127.0.0.1", self._port)), threading.Event()
                self._pairs.append((near, far, dropped))
                for source, sink in ((near, far), (far, near)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=_carry, args=(source, sink, dropped), daemon=True).start()

    def drop(self, silently=False):
        """The far end is never told, so what runs there goes on. `silently`, the near end is not told either."""
        for near, _, dropped in self._pairs:
            dropped.set()
            if not silently:
                _hang_up(near)

    def close(self):
        _hang_up(self._listener)
        started = psutil.Process(self._process.pid).children(recursive=True)
        for process in (*started, self._process):
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._process.wait()
        for connection in (self._listener, *(end for pair in self._pairs for end in pair[:2])):
            connection.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def _carry(source, sink, dropped):
    with contextlib.suppress(OSError):
        while (data := source.recv(65536)) and not dropped.is_set():
            sink.sendall(data)
    if not dropped.is_set():
        _hang_up(sink)


def _hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
