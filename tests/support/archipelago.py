"""A whole MO-AIM config that plays an epoch in a fraction of a second."""

import hashlib
import json

import yaml

from algatross.algorithms.catalogue import start_trainer
from algatross.algorithms.genetic.mo_aim.islands.archive import IslandArchive
from algatross.algorithms.genetic.mo_aim.islands.island import Island
from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
from algatross.algorithms.genetic.mo_aim.slots import Components
from algatross.core.seeding import SeedStream
from algatross.distributed.executor import LocalExecutor
from algatross.experiments.jobs import prepare_job

ORCHARD = """
env: tests.support.tasks:Orchard
ray: {address: inline}
device: cpu
epochs: 2
warmup_iterations: 1
island_iterations: 1
mainland_iterations: 2
candidate_updates: 2
fitness_episodes: 4
archive_size: 5
n_teams: 8
selection: {episodes: 4}
front: {episodes: 8}
refinement: {updates: 2, blends: 2}
policy: {hidden: [8]}
learner: {lr: 0.02, num_envs: 4, rollout_steps: 4, sgd_epochs: 2, minibatches: 2}
emitters: {name: gaussian, params: {sigma: 0.2}}
islands:
  apple: {plays: picker, reward: {apples: 1}}
  pear: {plays: picker, reward: {pears: 1}}
  porter: {plays: porter}
mainlands:
  harvest: {team: [picker], objectives: {apples: max, pears: max}}
"""


def orchard(**changes):
    return yaml.safe_load(ORCHARD) | changes


def plain(algorithm="ippo", **changes):
    """The same task and networks, for a single-team learner."""
    shared = {key: orchard()[key] for key in ("env", "ray", "device", "policy", "learner", "front")}
    return {"algorithm": algorithm, **shared, **changes}


def started(config, *overrides, snapshot=None):
    trainer = start_trainer(prepare_job(config, overrides).plan, LocalExecutor())
    trainer.restore(snapshot)
    return trainer


def open_mainland(config, *overrides):
    """Return the config's first mainland as its algorithm would see it before any epoch."""
    trainer = started(config, *overrides)
    plan = trainer.plan.mainlands[0]
    task = trainer.population.make_task(plan.name, 1)
    components = Components(plan.name, plan.components)
    opponents = task.resolve_opponents(plan.opponents, {})
    return Mainland(plan, task, components, trainer.servers[0].open_envs(), opponents)


def open_island(config, *overrides):
    """Return the config's first island as its algorithm would see it before any epoch."""
    trainer = started(config, *overrides)
    plan = trainer.plan.islands[0]
    task = trainer.population.make_task(plan.name, 1)
    archive = IslandArchive(plan, 0)
    archive.load(task.state)
    problem = Components(plan.name, plan.components)["udp"]
    opponents = task.resolve_opponents(plan.opponents, {})
    seeds = SeedStream(0, plan.name, 0)
    return Island(task, archive, problem, trainer.servers[0].open_envs(), opponents, seeds)


def reports(config, *overrides, epochs=2):
    """Of epoch 0 and the next `epochs`, with no run folder."""
    trainer = started(config, *overrides)
    return [trainer.evolve() for _ in range(epochs + 1)]


def digest(snapshot, with_state=True):
    """A hash of a snapshot. Its state repeats some settings, which `with_state` leaves out."""
    found = hashlib.sha256(snapshot.topology.to_csv().encode())
    for record in [*snapshot.islands.values(), *snapshot.mainlands.values()]:
        found.update(record.table.to_csv().encode())
        found.update(json.dumps(record.state if with_state else None).encode())
        for name in sorted(record.arrays):
            found.update(record.arrays[name].tobytes())
    return found.hexdigest()


def saved_bytes(run, epoch):
    """Every file of an epoch but its plots."""
    folder = run / f"epoch-{epoch:04d}"
    files = [path for path in folder.rglob("*.*") if path.suffix != ".png"]
    assert any(path.name == "front.csv" for path in files)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
