"""Has helper processes take work that would be too small for them, and waits for them."""

import time

from algatross.distributed import blocks, demand, helpers
from algatross.distributed.helpers import Helper, HelperPool
from algatross.environments.adapters import dispatcher, world_placement


def spread_at_once(patch):
    """Make any work worth a helper, and any helper as fast as the others."""
    patch.setattr(world_placement, "WARM_UP_SECONDS", 0)
    patch.setattr(world_placement, "MIN_SECONDS_PER_PROCESS", 1e-9)
    patch.setattr(world_placement, "MESSAGE_SECONDS", 1e-12)
    patch.setattr(world_placement, "SLOW", 1e9)
    patch.setattr(dispatcher, "ASSIGN_SECONDS", 0)
    patch.setattr(demand, "MIN_GAIN", 0)
    patch.setattr(helpers, "REFRESH_SECONDS", 0)
    patch.setattr(blocks, "WARM_UP_SECONDS", 0)
    patch.setattr(blocks, "GRACE_SECONDS", 120)
    patch.setattr(blocks, "MIN_SECONDS", 1e-9)


def eventually(condition):
    """Wait until `condition` holds. The deadline only keeps a failure from hanging."""
    deadline = time.monotonic() + 120
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return holds


def wait_for_helpers(patch):
    """Have work wait until its helpers are ready, and return a list of the functions they run."""
    given, submit = [], Helper.submit

    def note(helper, function, *arguments, **options):
        given.append(function.__name__)
        call = submit(helper, function, *arguments, **options)
        call.wait(None if function.__name__ == "apply" else 0)
        return call

    patch.setattr(Helper, "submit", note)
    patch.setattr(HelperPool, "is_prepared", lambda _, helper, x: not helper.prepare(x, None).error)
    return given
