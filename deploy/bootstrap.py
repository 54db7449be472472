"""Makes the private environment for ./run, with nothing but the standard library."""

import ast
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
UV = "uv==0.13.15"  # It installs the packages in an eighth of the time that pip takes.
UV_VARIABLES = {
    "index-url": "UV_DEFAULT_INDEX",
    "trusted-host": "UV_INSECURE_HOST",
    "proxy": "HTTPS_PROXY",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
}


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


def settings_for_uv(python: Path) -> dict[str, str]:
    """uv reads none of pip's settings, and must use the same mirror. pip's variables come before its files."""
    listed = subprocess.run([python, "-m", "pip", "config", "list"], capture_output=True, text=True, check=True).stdout
    settings = dict(line.split("=", 1) for line in listed.splitlines())
    return {
        variable: ast.literal_eval(settings[key])
        for section in ("global", "install", ":env:")
        for option, variable in UV_VARIABLES.items()
        if (key := f"{section}.{option}") in settings
    }


def install(command: list[str | Path], env: dict[str, str] | None = None) -> None:
    done = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise OSError(f"the installer failed:\n{done.stderr[-3000:]}")


def main(folder: Path, lock: Path) -> None:
    project, python = lock.parent, folder / "bin" / "python"
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from config.process.progress import progress

    folder.mkdir(exist_ok=True)
    print(f"Installing Spola's packages into {folder} (once)...", flush=True)
    with (folder / "bootstrap.lock").open("w") as guard, progress("Installing") as tell:
        fcntl.flock(guard, fcntl.LOCK_EX)
        if not python.exists():
            venv.create(folder, symlinks=True)
        if subprocess.run([python, "-m", "pip", "--version"], capture_output=True).returncode:
            tell("pip")
            install_pip(python)
        tell("uv")
        install([python, "-m", "pip", "install", "--disable-pip-version-check", UV])
        tell("the packages")
        uv: list[str | Path] = [folder / "bin" / "uv", "--system-certs", "--no-cache", "pip", "install", "--no-deps"]
        install([*uv, "--python", python, "-r", lock, "-e", project], os.environ | settings_for_uv(python))
        # Otherwise the daemon would, while its first request waits. The tests compile only what they import.
        if lock.name == "requirements.lock":
            tell("compiling")
            packages = [init.parent for init in project.glob("*/__init__.py")]
            subprocess.run([python, "-m", "compileall", "-qq", "-j0", folder / "lib", *packages], capture_output=True)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), Path(sys.argv[2]))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Could not set up the environment: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. The next run goes on from here.")
