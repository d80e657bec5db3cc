import pytest

from tests.support.commands import command, written
from tests.support.studies import small_study


@pytest.fixture
def study(capsys, tmp_path):
    """Runs the command on a small study. Its folder is `tmp_path / "study"`."""

    def run(*arguments, **changes):
        file = written(tmp_path / "study.yml", small_study(tmp_path) | changes)
        return command(capsys, "study", file, *arguments)

    return run


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("algatross.studies.report._plot", lambda *_: None)
