"""A network that attends over the entities in an observation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from algatross.config.base import Count
from algatross.config.learning import Activation
from algatross.core.spaces import Image
from algatross.policies.networks import MLP, Network
from algatross.policies.tokens import Entities, kinds_of, pixels_of

_DEFAULT_TOKENS = 8


class _Picked(nn.Module):
    """(N, inputs) to (N, *entries.shape)."""

    entries: Tensor

    def __init__(self, entries: Sequence[int] | Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.register_buffer("entries", torch.tensor(entries, dtype=torch.int64), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return x[:, self.entries]


class _Round(nn.Module):
    """Multi-head attention (Vaswani et al. 2017), added to the tokens that ask."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.value, self.out = (nn.Linear(width, width) for _ in range(3))
        self.key = nn.Linear(width, width, bias=False)

    def forward(self, asking: Tensor, tokens: Tensor) -> Tensor:
        """(N, Q, width) and (N, L, width) to (N, Q, width)."""
        query = self.query(asking).unflatten(2, (self.heads, -1))[:, :, None]
        key, value = (
            layer(tokens).unflatten(2, (self.heads, -1))[:, None]
            for layer in (self.key, self.value)
        )
        # Broadcast, since a batch of tiny matrix products is slower.
        shares = ((query * key).sum(4, keepdim=True) / key.shape[4] ** 0.5).softmax(2)
        return asking + self.out((shares * value).sum(2).flatten(2))


class Attention(Network):
    """The agent attends over entity tokens, and an MLP takes the result and its own entries.

    `tokens` names each kind of entity. Those of a kind share an embedding, so their order does not
    matter. The entries that no token holds are the agent's own, and make its token. With no
    `tokens`, all entries are its own, and are also cut into eight tokens, each of its own kind.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        hidden: tuple[Count, ...],
        activation: Activation,
        images: Sequence[Image] = (),
        gain: float = 1.0,
        tokens: Mapping[str, Entities] | None = None,
        width: Count = 32,
        heads: Count = 4,
        layers: Count = 1,
    ) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"{heads} heads cannot share a width of {width}. Make it a multiple.")
        pixels = pixels_of(images)
        kinds = kinds_of(tokens or {}, inputs, pixels)
        taken = {i for kind in kinds for entity in kind for i in entity}
        kept = [i for i in range(inputs) if i not in taken]
        own = [i for i in kept if i not in pixels]
        if not kinds:
            runs = torch.tensor(own).tensor_split(_DEFAULT_TOKENS)
            kinds = [[run.tolist()] for run in runs if len(run)]

        self.own, self.kept = _Picked(own), _Picked(kept)
        # Its last input is 1, in place of a bias, because an agent may have no entries of its own.
        self.agent = nn.Linear(len(own) + 1, width, bias=False)
        self.kinds = nn.ModuleList(
            nn.Sequential(_Picked(kind), nn.Linear(len(kind[0]), width)) for kind in kinds
        )
        self.rounds = nn.ModuleList(_Round(width, heads) for _ in range(layers))
        moved = [replace(image, offset=kept.index(image.offset)) for image in images]
        self.mlp = MLP(len(kept) + width, outputs, hidden, activation, moved, gain)
        self.last_layer = "mlp.head"
        self._activate = getattr(nn.functional, activation)

    def forward(self, x: Tensor) -> Tensor:
        agent = self.agent(nn.functional.pad(self.own(x), (0, 1), value=1))[:, None]
        tokens = self._activate(torch.cat([agent, *(kind(x) for kind in self.kinds)], 1))
        *among_all, last = self.rounds
        for attend in among_all:
            tokens = self._activate(attend(tokens, tokens))
        return self.mlp(torch.cat([self.kept(x), last(tokens[:, :1], tokens)[:, 0]], 1))
