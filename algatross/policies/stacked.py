"""Runs one policy architecture for K genomes at once."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from algatross.config import registry
from algatross.config.learning import PolicyConfig
from algatross.core.errors import AlgatrossError, ConfigError
from algatross.core.rollout import unpack_features
from algatross.core.spaces import ActionCodec, ObservationCodec, space_from_json
from algatross.policies.distributions import ActionHead
from algatross.policies.networks import Network
from algatross.policies.normalisers import Normaliser, standardise
from algatross.policies.off_policy_heads import DeterministicHead, EpsilonGreedyHead, SquashedHead
from algatross.policies.packed import split_samples
from algatross.policies.teams import PolicySpec

CPU = torch.device("cpu")
HEADS: dict[str, type[ActionHead]] = {
    "plain": ActionHead,
    "deterministic": DeterministicHead,
    "squashed": SquashedHead,
    "epsilon_greedy": EpsilonGreedyHead,
}
# The observation normaliser weighs its past as at most this many samples.
_OBSERVATION_MEMORY = 1e6
_NORMALISERS = ("observations", "returns")


@dataclass(frozen=True)
class Weights:
    """The trained parameters of K genomes by name, as views that have a leading K axis."""

    actor: dict[str, Tensor]
    log_std: Tensor
    """The (K, C, 1) log standard deviations of the C continuous action entries."""
    critic: dict[str, Tensor]

    def parts(self) -> list[Tensor]:
        """Return all the tensors, in the order in which a genome holds them."""
        return [*self.actor.values(), self.log_std, *self.critic.values()]

    def trainable(self) -> "Weights":
        """Return views of the same memory that are autograd leaves, and so receive gradients."""
        actor, critic = (
            {name: view.detach().requires_grad_() for name, view in role.items()}
            for role in (self.actor, self.critic)
        )
        return Weights(actor, self.log_std.detach().requires_grad_(), critic)


class StackedPolicy:
    """A policy architecture, which interprets genomes as the weights of an actor and a critic.

    A genome is a flat float32 vector of `size` numbers, whose parts are named in `layout`. It holds
    the actor and its log σ (the first `actor_size` numbers), then the critic (up to
    `trained_size`), and then the normalisers of observations and of returns. The policy itself
    holds no genome: its methods take K of them as a (K, G) tensor, where G is `size`.

    Either network may be absent, in which case it is a `Network` with no parameters.

    Args:
        spec: The spaces, the network settings and the kind of action head.
        device: The device on which the networks run.

    Raises:
        ConfigError: If a network cannot be built, or fails a trial run.
    """

    def __init__(self, spec: PolicySpec, device: torch.device = CPU) -> None:
        description = spec.to_json()
        self.config: PolicyConfig = spec.config
        self.spec, self.device = spec, device
        self.observations = ObservationCodec(space_from_json(description["observation_space"]))
        self.actions = ActionCodec(space_from_json(description["action_space"]))
        self.head = HEADS[description["head"]](self.actions, device)
        self.roles = (
            ("actor", "critic") if description["parts"] == "both" else (description["parts"],)
        )
        actor, critic = self._build_networks(seed=0)
        if critic.state_size:
            raise ConfigError(
                f"'{self.config.critic.name}' is recurrent, and a critic cannot be. Use mlp.",
                ("critic",),
            )
        for role, network, outputs in (("actor", actor, self.head.outputs), ("critic", critic, 1)):
            if role in self.roles:
                self._check_network(role, network, outputs)
        self.actor, self.critic = actor.to(device), critic.to(device)

        self.layout = {f"actor.{n}": tuple(p.shape) for n, p in self.actor.named_parameters()}
        self.layout["log_std"] = (self.actions.continuous, 1)
        self.actor_size = sum(map(math.prod, self.layout.values()))
        self.layout |= {f"critic.{n}": tuple(p.shape) for n, p in self.critic.named_parameters()}
        self._trained_layout = dict(self.layout)
        self.trained_size = sum(map(math.prod, self.layout.values()))
        for name, width in zip(_NORMALISERS, (self.observations.size, 1), strict=True):
            self.layout |= {f"{name}.mean": (width, 1), f"{name}.variance": (width, 1)}
            self.layout[f"{name}.count"] = (1, 1)
        self.size = sum(map(math.prod, self.layout.values()))

        self._image_spans = [
            slice(image.offset, image.offset + math.prod(image.shape))
            for image in self.observations.images
        ]

    def new_genome(self, seed: int) -> Tensor:
        """Initialise a genome.

        Args:
            seed: The seed of the initial weights.

        Returns:
            A (G,) tensor. It is made on the CPU, so that it is the same for every device.
        """
        actor, critic = self._build_networks(seed)
        log_std = torch.full((self.actions.continuous,), self.config.log_std_init)
        parts = [*actor.parameters(), log_std, *critic.parameters()]
        genome = torch.zeros(1, self.size)
        genome[0, : self.trained_size] = torch.cat([part.detach().flatten() for part in parts])
        for normaliser in self.normalisers(genome):
            normaliser.variance.fill_(1)
        return genome[0]

    def weights(self, trained: Tensor) -> Weights:
        """Split the trained part of K genomes into named parameters.

        Args:
            trained: The (K, trained_size) leading columns of the genomes.

        Returns:
            Views that share memory with `trained`.
        """
        named = _split_by_layout(trained, self._trained_layout)
        actor, critic = (
            {name.removeprefix(role): view for name, view in named.items() if name.startswith(role)}
            for role in ("actor.", "critic.")
        )
        return Weights(actor, named["log_std"], critic)

    def normalisers(self, genomes: Tensor) -> tuple[Normaliser, Normaliser]:
        """Return the observation normaliser and the return normaliser of (K, G) `genomes`.

        Both are views, so updating them changes the genomes in place.
        """
        width = self.observations.size
        views = genomes[:, self.trained_size :, None].split([width, width, 1, 1, 1, 1], 1)
        return Normaliser(*views[:3]), Normaliser(*views[3:])

    def observe(self, genomes: Tensor, features: Tensor, counted: Tensor) -> None:
        """Update the observation normalisers in place, if observations are normalised.

        Args:
            genomes: The (K, G) genomes to update.
            features: (K, O, N) flat observations.
            counted: (K, 1, N) weights, which are 1 for the samples that count and 0 for the rest.
        """
        if not self.config.normalise_observations:
            return
        normaliser, _ = self.normalisers(genomes)
        if features.is_floating_point():
            normaliser.update(features, counted, _OBSERVATION_MEMORY)
            return
        for part in split_samples(features):
            samples, weights = (x[..., part].contiguous() for x in (features, counted))
            normaliser.update(unpack_features(samples), weights, _OBSERVATION_MEMORY)

    def input_scaling(self, genomes: Tensor) -> "InputScaling":
        """Return a function that normalises observations by the genomes' present statistics."""
        if not self.config.normalise_observations:
            return InputScaling(None)
        # An image is scaled as a whole, since a scale for each pixel would defeat a convolution.
        normaliser = self.normalisers(genomes)[0].pooled(self._image_spans)
        return InputScaling((normaliser.mean, normaliser.deviation().reciprocal()))

    def _build_networks(self, seed: int) -> tuple[Network, Network]:
        """Build an actor and a critic from `seed`, leaving torch's global generator as it was."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return self._build_network("actor", self.head.outputs, 0.01), self._build_network(
                "critic", 1, 1.0
            )

    def _build_network(self, role: str, outputs: int, gain: float) -> Network:
        """Build the network that the config names for `role`, which is `actor` or `critic`."""
        if role not in self.roles:
            return Network()
        component = getattr(self.config, role)
        cls = registry.find_class("network", component.name, Network, (role, "name"))
        shared = {"hidden": self.config.hidden, "activation": self.config.activation, "gain": gain}
        given = {"inputs": self.observations.size, "outputs": outputs}
        given |= registry.filter_accepted(cls, {"images": self.observations.images})
        params = registry.filter_accepted(cls, shared) | component.params
        params = registry.check_params(cls, params, (role, "params"), supplied=given)
        try:
            return cls(**given, **params).eval().requires_grad_(False)
        except AlgatrossError:
            raise
        except Exception as error:
            raise ConfigError(f"making '{component.name}' raised {error!r}.", (role,)) from error

    def _check_network(self, role: str, network: Network, outputs: int) -> None:
        """Run two copies on three samples, so that a faulty class is refused before training."""
        name, size = getattr(self.config, role).name, self.observations.size
        weights = {n: p.expand(2, *p.shape) for n, p in network.named_parameters()}
        if not weights:
            raise ConfigError(f"'{name}' has no parameters to train. Give it a layer.", (role,))
        last = weights.get(f"{network.last_layer}.weight")
        if network.last_layer is not None and (last is None or last.shape[1:-1] != (outputs,)):
            raise ConfigError(
                f"the last_layer of '{name}' must name an nn.Linear with {outputs} outputs, and "
                f"'{network.last_layer}' is none. Correct it, or set it to None.",
                (role,),
            )
        state = torch.zeros(2, network.state_size, 3) if network.state_size else None
        try:
            results = network.stacked(weights, torch.zeros(2, size, 3), state)
        except Exception as error:
            call = "forward(x)" if state is None else "forward(x, state)"
            raise ConfigError(
                f"running '{name}' on (N, {size}) inputs raised {error!r}. Its {call} must work "
                "under torch.vmap: no .item(), no branch on a value, and cells such as nn.GRUCell "
                "in place of nn.GRU.",
                (role,),
            ) from error
        widths = {"outputs": outputs, "state": network.state_size}
        for (what, width), result in zip(widths.items(), results, strict=True):
            if width and (result is None or result.shape != (2, width, 3)):
                found = None if result is None else tuple(result.mT.shape[1:])
                raise ConfigError(
                    f"'{name}' must return {what} of shape (N, {width}), but for N = 3 it "
                    f"returned {found}.",
                    (role,),
                )


@dataclass(frozen=True)
class InputScaling:
    """A frozen copy of the observation normaliser. With no statistics, it changes nothing."""

    mean_and_scale: tuple[Tensor, Tensor] | None

    def __call__(self, features: Tensor) -> Tensor:
        """Turn (K, O, N) flat observations into a network's inputs."""
        if self.mean_and_scale is None:
            return features
        return standardise(features, *self.mean_and_scale)


def _split_by_layout(flat: Tensor, layout: dict[str, tuple[int, ...]]) -> dict[str, Tensor]:
    parts = flat.split([math.prod(shape) for shape in layout.values()], 1)
    return {
        name: part.view(len(flat), *shape)
        for (name, shape), part in zip(layout.items(), parts, strict=True)
    }


@lru_cache(maxsize=64)
def stacked_policy(spec: PolicySpec, device: torch.device = CPU) -> StackedPolicy:
    """Return the `StackedPolicy` for `spec`. It is cached, so equal specs share one."""
    return StackedPolicy(spec, device)
