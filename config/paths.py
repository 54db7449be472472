"""Where Spola keeps things."""

import os
from pathlib import Path

import platformdirs


def is_root() -> bool:
    return os.geteuid() == 0


def data_folder() -> Path:
    if named := os.environ.get("SPOLA_HOME"):
        return Path(named).expanduser().resolve()
    return Path("/var/lib/spola") if is_root() else platformdirs.user_data_path("spola")


def cache_folder() -> Path:
    """Holds downloaded programs. Root's is outside its home, because root runs them as another user."""
    if named := os.environ.get("SPOLA_CACHE"):
        return Path(named).expanduser().resolve()
    return Path("/var/cache/spola") if is_root() else platformdirs.user_cache_path("spola")
