"""The servers and the sandbox program, downloaded once from conda-forge into a cache that all data folders share."""

import fcntl
import shutil
import subprocess
import sys
from pathlib import Path

from config.errors import SpolaError
from config.process import paths
from config.process.progress import aside, progress


def server(name: str) -> Path:
    # A data folder belongs to one major version of PostgreSQL, so that number changes only with an upgrade step.
    return installed("servers-pg18", ["postgresql 18.*", "pgvector", "valkey-server 9.*"]) / "bin" / name


def installed(name: str, packages: list[str]) -> Path:
    prefix = paths.cache_folder() / name
    if not (prefix / "complete").exists():
        try:
            _download_once(packages, prefix)
        except OSError as error:
            raise SpolaError(f"cannot write {prefix}: {error.strerror}; set SPOLA_CACHE to another folder") from None
    return prefix


def bubblewrap() -> Path | None:
    """The system's own comes first where it is new enough: Ubuntu's AppArmor rules know it by its path."""
    if sys.platform != "linux":
        return None
    system = shutil.which("bwrap", path="/usr/bin:/usr/local/bin")
    if system and "--disable-userns" in subprocess.run([system, "--help"], capture_output=True, text=True).stdout:
        return Path(system)
    return installed("bubblewrap", ["bubblewrap >=0.11"]) / "bin" / "bwrap"


def _download_once(packages: list[str], prefix: Path) -> None:
    if not prefix.parent.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        prefix.parent.chmod(0o755)
    with prefix.with_suffix(".lock").open("w") as lock:
        with progress("Waiting for another command's download"):
            fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / "complete").exists():
            return
        with aside():
            print(f"Downloading {', '.join(packages)} into {prefix} (once)...", file=sys.stderr, flush=True)
        # In a process of its own, because the installer starts threads, and the daemon forks.
        with progress("Downloading from conda-forge"):
            done = subprocess.run(
                [*own_command(), "download", prefix, *packages], capture_output=True, text=True, umask=0o022
            )
        if not (prefix / "complete").exists():  # The installer's threads can crash its process after the work is done.
            reason = (done.stderr.strip().splitlines() or ["it was interrupted"])[-1]
            raise SpolaError(
                f"the download from conda-forge failed: {reason}. To use servers of your own, set [store]."
            )


def download(packages: list[str], prefix: Path) -> None:
    import asyncio

    import rattler

    async def install() -> None:
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=False)

    shutil.rmtree(prefix, ignore_errors=True)
    asyncio.run(install())
    (prefix / "complete").touch()


def own_command() -> list[str]:
    return [sys.executable, "-P", "-m", "spola"]
