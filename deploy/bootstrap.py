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
from collections.abc import Callable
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


def pip_install(python: Path, wanted: list[str], tell: Callable[[str], None]) -> None:
    command = [str(python), "-m", "pip", "install", "--disable-pip-version-check", "--no-deps", "--no-compile", *wanted]
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, errors="replace") as pip,
    ):
        for line in pip.stdout or ():
            if package := re.match(r"Collecting ([\w.-]+)", line):
                tell(f"fetching {package[1]}")
            elif line.startswith("Installing collected"):
                tell("unpacking")
        if pip.wait():
            errors.seek(0)
            raise OSError(f"pip failed:\n{errors.read()[-3000:]}")


def main(folder: Path, lock: Path) -> None:
    project, python = lock.parent, folder / "bin" / "python"
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from config.progress import progress

    folder.mkdir(exist_ok=True)
    print(f"Installing Spola's packages into {folder} (about a minute, once)...", flush=True)
    with (folder / "bootstrap.lock").open("w") as guard, progress("Installing") as tell:
        fcntl.flock(guard, fcntl.LOCK_EX)
        if not python.exists():
            venv.create(folder, symlinks=True)
        if subprocess.run([python, "-m", "pip", "--version"], capture_output=True).returncode:
            tell("pip")
            install_pip(python)
        for wanted in (["-r", str(lock)], ["-e", str(project)]):
            pip_install(python, wanted, tell)
        packages = [init.parent for init in project.glob("*/__init__.py")]
        tell("compiling")  # On every core, where pip would use one.
        subprocess.run([python, "-m", "compileall", "-qq", "-j0", folder / "lib", *packages], capture_output=True)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), Path(sys.argv[2]))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Could not set up the environment: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. The next run goes on from here.")
