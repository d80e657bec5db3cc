"""One architecture, run for K genomes at once."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from algatross.config import registry
from algatross.config.learning import PolicyConfig
from algatross.environments.spaces import ActionCodec, ObservationCodec, space_from_json
from algatross.errors import AlgatrossError, ConfigError
from algatross.policies.distributions import ActionHead
from algatross.policies.networks import Network
from algatross.policies.normalisers import CLIP, Normaliser
from algatross.policies.teams import PolicySpec

CPU = torch.device("cpu")
_NORMALISERS = ("observations", "returns")


@dataclass(frozen=True)
class Weights:
    """Views into K genomes."""

    actor: dict[str, Tensor]
    log_std: Tensor  # (K, C, 1)
    critic: dict[str, Tensor]


class StackedPolicy:
    """Gives meaning to genomes: flat float32 vectors with a named `layout`.

    A genome holds the actor and its log σ (the first `actor_size` numbers), then the critic (up
    to `trained_size`), then the normalisers of observations and of returns.
    """

    def __init__(self, spec: PolicySpec, device: torch.device = CPU) -> None:
        described = spec.to_json()
        self.config: PolicyConfig = spec.config
        self.device = device
        self.observations = ObservationCodec(space_from_json(described["observation_space"]))
        self.actions = ActionCodec(space_from_json(described["action_space"]))
        self.head = ActionHead(self.actions, device)
        self.actor, self.critic = (network.to(device) for network in self._networks(seed=0))

        self.layout = {f"actor.{n}": tuple(p.shape) for n, p in self.actor.named_parameters()}
        self.layout["log_std"] = (self.actions.continuous, 1)
        self.actor_size = sum(map(math.prod, self.layout.values()))
        self.layout |= {f"critic.{n}": tuple(p.shape) for n, p in self.critic.named_parameters()}
        self._trained = dict(self.layout)
        self.trained_size = sum(map(math.prod, self.layout.values()))
        for name, width in zip(_NORMALISERS, (self.observations.size, 1), strict=True):
            self.layout |= {f"{name}.mean": (width, 1), f"{name}.variance": (width, 1)}
            self.layout[f"{name}.count"] = (1, 1)
        self.size = sum(map(math.prod, self.layout.values()))

        # Pictures are left as they are: scaling each pixel apart would defeat a convolution.
        self._scaled = torch.ones(self.observations.size, 1, dtype=torch.bool, device=device)
        for image in self.observations.images:
            self._scaled[image.offset : image.offset + math.prod(image.shape)] = False

    def new_genome(self, seed: int) -> Tensor:
        """(G,) on the CPU, so that it is the same for every device."""
        actor, critic = self._networks(seed)
        log_std = torch.full((self.actions.continuous,), self.config.log_std_init)
        parts = [*actor.parameters(), log_std, *critic.parameters()]
        genome = torch.zeros(1, self.size)
        genome[0, : self.trained_size] = torch.cat([part.detach().flatten() for part in parts])
        for normaliser in self.normalisers(genome):
            normaliser.variance.fill_(1)
        return genome[0]

    def weights(self, trained: Tensor) -> Weights:
        """Names the parts of (K, trained_size) numbers."""
        named = _views(trained, self._trained)
        actor, critic = (
            {name.removeprefix(role): view for name, view in named.items() if name.startswith(role)}
            for role in ("actor.", "critic.")
        )
        return Weights(actor, named["log_std"], critic)

    def normalisers(self, genomes: Tensor) -> tuple[Normaliser, Normaliser]:
        """Of observations and of returns, as views that update (K, G) `genomes` in place."""
        views = list(_views(genomes, self.layout).values())
        return Normaliser(*views[-6:-3]), Normaliser(*views[-3:])

    def input_scaling(self, genomes: Tensor) -> "InputScaling":
        if not self.config.normalise_observations:
            return InputScaling(None)
        normaliser, _ = self.normalisers(genomes)
        scale = normaliser.deviation().reciprocal().where(self._scaled, 1)
        return InputScaling((normaliser.mean.where(self._scaled, 0), scale))

    def _networks(self, seed: int) -> tuple[Network, Network]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return self._network("actor", self.head.outputs, 0.01), self._network("critic", 1, 1.0)

    def _network(self, role: str, outputs: int, gain: float) -> Network:
        component = getattr(self.config, role)
        cls = registry.find_class("network", component.name, Network, (role, "name"))
        shared = {"hidden": self.config.hidden, "activation": self.config.activation, "gain": gain}
        given = {"inputs": self.observations.size, "outputs": outputs}
        given |= registry.accepted(cls, {"images": self.observations.images})
        params = registry.accepted(cls, shared) | component.params
        params = registry.checked_params(cls, params, (role, "params"), supplied=given)
        try:
            return cls(**given, **params).eval().requires_grad_(False)
        except AlgatrossError:
            raise
        except Exception as error:
            raise ConfigError(f"making '{component.name}' raised {error!r}.", (role,)) from error


@dataclass(frozen=True)
class InputScaling:
    """The observation normaliser, frozen."""

    mean_and_scale: tuple[Tensor, Tensor] | None

    def __call__(self, features: Tensor) -> Tensor:
        """(K, O, N) to a network's input."""
        if self.mean_and_scale is None:
            return features
        mean, scale = self.mean_and_scale
        return (features - mean).mul_(scale).clamp_(-CLIP, CLIP)


def _views(flat: Tensor, layout: dict[str, tuple[int, ...]]) -> dict[str, Tensor]:
    parts = flat.split([math.prod(shape) for shape in layout.values()], 1)
    return {
        name: part.view(len(flat), *shape)
        for (name, shape), part in zip(layout.items(), parts, strict=True)
    }


@lru_cache(maxsize=64)
def stacked_policy(spec: PolicySpec, device: torch.device = CPU) -> StackedPolicy:
    return StackedPolicy(spec, device)
