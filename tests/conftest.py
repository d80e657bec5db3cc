import os

import pytest
import torch
from hypothesis import settings

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("algatross.experiments.ray_experiment.RayExperiment._plot", lambda *_: None)


@pytest.fixture
def no_kernels(monkeypatch):
    monkeypatch.setattr("algatross.kernels.ENABLED", False)
