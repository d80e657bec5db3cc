"""The `algatross` command, in this process or in its own."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from algatross.cli import main

ROOT = Path(__file__).parents[2]


def command(capsys, *arguments):
    """Its exit status, stdout and stderr."""
    handler = signal.getsignal(signal.SIGTERM)
    capsys.readouterr()
    with pytest.raises(SystemExit) as stopped:
        main([str(each) for each in arguments])
    signal.signal(signal.SIGTERM, handler)
    return stopped.value.code, *capsys.readouterr()


def launch(*arguments, **options):
    line = [sys.executable, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": ROOT}
    return subprocess.Popen(line, text=True, **pipes | options)


def written(path, config):
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return path
