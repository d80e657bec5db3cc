"""Runs that meet faults, and the check that those have changed nothing."""

import algatross
from algatross.runs.folder import RunFolder
from tests.support.archipelago import saved_bytes


def with_mishaps(folder, base, *lines, **faults):
    """Return the config `base` for a run in `folder` that meets the mishaps in `lines`."""
    (folder / "script").write_text("\n".join(lines))
    env = {"name": "tests.support.mishaps:Mishaps", "params": {"script": str(folder / "script")}}
    place = {"log_dir": str(folder), "experiment_name": "run", "epochs": 4}
    return base | place | {"env": env, "faults": {"env_timeout": 1} | faults}


def assert_is_undisturbed(config, run):
    """Check that a run has ended just as it does when nothing goes wrong."""
    calm = algatross.train(config, ["experiment_name=calm", "ray.address=inline"])
    assert saved_bytes(run, 4) == saved_bytes(calm, 4)
    assert [line["epoch"] for line in RunFolder(run).metrics()] == [0, 1, 2, 3, 4]
