"""The `algatross` command, in this process or in its own."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from algatross.cli import main

ROOT = Path(__file__).parents[2]
QUICK = ROOT / "config/simple_tag/test_algatross.yml"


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


def refused(capsys, *arguments):
    """Its one message."""
    status, output, errors = command(capsys, *arguments)
    assert (status, output) == (2, ""), errors
    assert "Traceback" not in errors
    return errors.splitlines()[-1]


def printed(capsys, *arguments):
    status, output, errors = command(capsys, *arguments)
    assert status == 0, errors
    return output


def made(capsys, *arguments):
    """The file whose path it prints last."""
    return Path(printed(capsys, *arguments).splitlines()[-1])
