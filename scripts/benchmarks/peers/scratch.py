"""Makes and reuses the peers' virtual environments, outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

REQUIREMENTS = Path(__file__).parent / "requirements"
TORCH = "torch==2.13.0"
_WITH_TORCH = ("rllib", "benchmarl", "morl")


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "algatross-peers"


def python_for(peer: str, folder: Path) -> Path:
    """The interpreter of a peer's environment, which is made again when its pins change."""
    home, requirements = folder / peer, REQUIREMENTS / f"{peer}.txt"
    python, stamp = home / "bin/python", home / "pins.txt"
    pins = [line for line in requirements.read_text().splitlines() if not line.startswith("#")]
    wanted = "\n".join([sys.version, *pins, *[TORCH] * (peer in _WITH_TORCH)])
    if python.exists() and stamp.exists() and stamp.read_text() == wanted:
        return python
    if not shutil.which("uv"):
        raise SystemExit("The peers are installed with uv, which is not on PATH: pip install uv")
    print(f"Installing {peer} in {home}", file=sys.stderr)
    uv = ["uv", "--quiet", "--directory", str(folder)]  # Away from this project's own settings.
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, home], check=True)
    install = [*uv, "pip", "install", "--python", str(python), "--no-deps", "--compile-bytecode"]
    if peer in _WITH_TORCH:
        _install_cpu_torch(install)
    subprocess.run([*install, "-r", requirements], check=True)
    stamp.write_text(wanted)
    return python


def _install_cpu_torch(install: list[str]) -> None:
    """PyPI's own build brings gigabytes of CUDA, which would count in start-up and memory."""
    links = [f"--find-links={each}" for each in os.environ.get("PIP_FIND_LINKS", "").split()]
    if not links or subprocess.run([*install, "--no-index", *links, f"{TORCH}+cpu"]).returncode:
        subprocess.run([*install, "--torch-backend", "cpu", TORCH], check=True)
