"""A user's component for every slot. Each counts its calls, and acts on the count and on `step`."""

from typing import Annotated

import numpy as np
from pydantic import Field

import algatross

Step = Annotated[int, Field(ge=1)]


class Counting:
    def __init__(self, step: Step = 1):
        self.step, self.calls = step, 0

    def count(self):
        self.calls += self.step
        return self.calls


class RandomSearch(Counting, algatross.IslandAlgorithm):
    def evolve(self, island):
        best = island.genomes[0] if len(island.genomes) else island.initial_genome
        genomes = np.tile(best, (4, 1))
        noise = island.next_rng().normal(0, 0.1 * self.count(), (4, island.actor_size))
        genomes[:, : island.actor_size] += noise
        island.add(genomes, island.evaluate(genomes))
        island.metrics["calls"] = self.calls


class KeepsAChampion(Counting, algatross.MainlandAlgorithm):
    champion = None

    def evolve(self, mainland, population):
        teams = population.teams + (self.champion or population.elites[:0])
        self.champion = teams[[mainland.evaluate(teams).sum(1).argmax()]]
        weights = np.array([[1.0, self.count()]])
        trained = mainland.train(self.champion, weights, updates=2)
        return algatross.Population(trained, population.offspring)


class Favours(Counting, algatross.Problem):
    utilities = ("ripe",)

    def shape_rewards(self, rollout, utilities):
        bonus = self.count() * utilities["ripe"]
        return {name: values + bonus for name, values in utilities.items()}


class Rotates(Counting, algatross.Selection):
    def rank(self, scores, n_elites, rng):
        return np.roll(np.argsort(-scores.sum(1), kind="stable"), self.count())


class Shrinks(Counting, algatross.Variation):
    def vary(self, parents, mates, actor_sizes, rng):
        genomes = parents.genomes.copy()
        genomes[..., : actor_sizes.min()] *= 1 - 0.01 * self.count()
        return algatross.Teams(parents.ids, parents.source_ids, genomes)


class Leans(Counting, algatross.Topology):
    def weigh(self, links):
        return 1 + self.count() * np.arange(len(links.islands))


class SendsAFew(Counting, algatross.Migration):
    def to_mainland(self, route, population):
        return self.make_teams(route, self.count() % 4)


class Tilts(Counting, algatross.Scalariser):
    def weigh(self, preferences, scores):
        return preferences * [1, self.count()]


# By the key of the config at which each is named.
PARTS = {
    "islands.apple.uda": RandomSearch,
    "mainlands.harvest.uda": KeepsAChampion,
    "udp": Favours,
    "selection": Rotates,
    "variation": Shrinks,
    "topology": Leans,
    "migration": SendsAFew,
    "scalariser": Tilts,
}


def choose(key, cls, **params):
    """The overrides that put a class in a slot."""
    name = cls if isinstance(cls, str) else f"{cls.__module__}:{cls.__name__}"
    return [f"{key}.name={name}", *(f"{key}.params.{k}={x}" for k, x in params.items())]
