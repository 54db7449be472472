"""Spola's wheel, built from the checkout and installed outside it."""

import subprocess
import sys
from pathlib import Path

import hatchling
from hatchling.builders.wheel import WheelBuilder

PROJECT = Path(__file__).parents[1]


def install(folder):
    """Leaves the wheel in `folder`, and returns the new environment's `bin`."""
    (wheel,) = WheelBuilder(str(PROJECT)).build(directory=str(folder), versions=["standard"])
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "env/bin/python"]
    subprocess.run([*pip, "install", "-q", "--no-deps", "--no-index", wheel], check=True)
    # The dependencies are borrowed. A path named in a .pth file has its own .pth files ignored, so the checkout stays unseen.
    (site,) = folder.glob("env/lib/*/site-packages")
    (site / "borrowed.pth").write_text(str(Path(hatchling.__file__).parents[1]))
    return folder / "env/bin"
