"""Makes the private environment for ./run, with nothing but the standard library."""

import fcntl
import hashlib
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
import venv
from pathlib import Path

PIP_WHEEL = "pip-25.2-py3-none-any.whl"
PIP_SHA256 = "6d67a2b4e7f14d8b31b8b52648866fa717f45a1eb70e83002f4331d07e953717"


def install_pip(python: Path) -> None:
    """Debian and Ubuntu ship Python without ensurepip, so there pip comes from the package index."""
    if importlib.util.find_spec("ensurepip"):
        done = subprocess.run([python, "-m", "ensurepip"], capture_output=True)
        if done.returncode == 0:
            return
    page = os.environ.get("PIP_INDEX_URL", "https://pypi.org/simple").rstrip("/") + "/pip/"
    with urllib.request.urlopen(page, timeout=60) as listing:
        link = re.search(rf'href="([^"]*{re.escape(PIP_WHEEL)})[#"]', listing.read().decode())
    if link is None:
        raise OSError(f"{page} does not list {PIP_WHEEL}; install your system's python3-venv package")
    with urllib.request.urlopen(urllib.parse.urljoin(page, link[1]), timeout=60) as download:
        content = download.read()
    if hashlib.sha256(content).hexdigest() != PIP_SHA256:
        raise OSError(f"{PIP_WHEEL} from {page} has the wrong checksum")
    with tempfile.TemporaryDirectory() as folder:
        wheel = Path(folder, PIP_WHEEL)
        wheel.write_bytes(content)
        subprocess.run([python, wheel / "pip", "install", "-q", "--no-index", wheel], check=True)


def main(folder: Path, lock: Path) -> None:
    project, python = lock.parent, folder / "bin" / "python"
    folder.mkdir(exist_ok=True)
    with (folder / "bootstrap.lock").open("w") as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)
        print(f"Installing Spola's packages into {folder} (about a minute, once)...", flush=True)
        if not python.exists():
            venv.create(folder, symlinks=True)
        if subprocess.run([python, "-m", "pip", "--version"], capture_output=True).returncode:
            install_pip(python)
        pip = [str(python), "-m", "pip", "install", "-q", "--disable-pip-version-check", "--no-deps"]
        for wanted in (["-r", str(lock)], ["-e", str(project)]):
            done = subprocess.run([*pip, *wanted], capture_output=True, text=True)
            if done.returncode:
                raise OSError(f"pip failed:\n{done.stderr[-3000:]}")
        packages = [init.parent for init in project.glob("*/__init__.py")]
        subprocess.run([python, "-m", "compileall", "-q", *packages], check=False)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), Path(sys.argv[2]))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Could not set up the environment: {error}")
