import gc
import os
from collections import Counter

import pytest
import torch
from hypothesis import settings

import algatross
from algatross.experiments.media import MediaWriter
from tests.support.browser import browser, open_page  # noqa: F401
from tests.support.commands import QUICK, written

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
if not torch.cuda.is_available():  # Triton reads this when it is imported, which torch may do.
    os.environ["TRITON_INTERPRET"] = "1"
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Apply the marker `sample`, before pytest selects tests by their markers."""
    seen = Counter()
    for item in items:
        if sample := item.get_closest_marker("sample"):
            if seen[item.function] % sample.args[0]:
                item.add_marker("slow")
            seen[item.function] += 1


def pytest_collection_finish():
    gc.freeze()  # Otherwise every full collection walks all the libraries that the tests import.


@pytest.fixture(scope="session", autouse=True)
def _no_pictures():
    """Turn off plots and videos, which cost a process. The `pictures` fixture turns them on."""
    request = MediaWriter._request
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(MediaWriter, "_request", lambda *_, **__: None)
        yield request


@pytest.fixture
def pictures(_no_pictures, monkeypatch):
    monkeypatch.setattr(MediaWriter, "_request", _no_pictures)


@pytest.fixture
def no_kernels(monkeypatch):
    monkeypatch.setattr("algatross.backends.cpu.ENABLED", False)


@pytest.fixture(scope="session")
def tag_config(tmp_path_factory):
    """A smaller version of the quick example."""
    folder = tmp_path_factory.mktemp("tag")
    place = {"ray": {"address": "inline"}, "log_dir": str(folder / "mes essais é")}
    small = {"epochs": 1, "warmup_iterations": 1, "mainland_iterations": 1, "candidate_updates": 1}
    small |= {"n_teams": 8, "front": {"episodes": 16}, "policy": {"hidden": 8}}
    return written(folder / "small.yml", {"extends": str(QUICK)} | place | small)


@pytest.fixture(scope="session")
def tag_run(tag_config):
    return algatross.train(tag_config)
