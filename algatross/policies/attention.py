"""A network that attends over the entities in an observation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from algatross.config.base import Count
from algatross.config.learning import Activation
from algatross.core.spaces import Image
from algatross.policies.networks import MLP, Network
from algatross.policies.tokens import Entities, find_pixel_entries, find_token_entries

_DEFAULT_TOKENS = 8


class _SelectEntries(nn.Module):
    """Selects fixed entries of its input, which maps (N, inputs) to (N, *entries.shape)."""

    entries: Tensor

    def __init__(self, entries: Sequence[int] | Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.register_buffer("entries", torch.tensor(entries, dtype=torch.int64), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return x[:, self.entries]


class _AttentionLayer(nn.Module):
    """Multi-head attention (Vaswani et al. 2017) with a residual connection."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.value, self.out = (nn.Linear(width, width) for _ in range(3))
        self.key = nn.Linear(width, width, bias=False)

    def forward(self, queries: Tensor, tokens: Tensor) -> Tensor:
        """Attend from (N, Q, width) `queries` to (N, L, width) `tokens`, and add the result."""
        query = self.query(queries).unflatten(2, (self.heads, -1))[:, :, None]
        key, value = (
            layer(tokens).unflatten(2, (self.heads, -1))[:, None]
            for layer in (self.key, self.value)
        )
        # Multiply by broadcasting, because a batch of tiny matrix products is slower.
        weights = ((query * key).sum(4, keepdim=True) / key.shape[4] ** 0.5).softmax(2)
        return queries + self.out((weights * value).sum(2).flatten(2))


class Attention(Network):
    """Attention over the entities in the observation, followed by an MLP.

    `tokens` says where the entities of each kind lie. Those of a kind share an embedding, so their
    order does not matter. The entries that no token holds are the agent's own, and make the token
    that attends over the others. The MLP takes the result, the agent's own entries and any images.

    With no `tokens`, all entries are the agent's own. They are then also cut into eight tokens,
    each of its own kind.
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
        pixels = find_pixel_entries(images)
        kinds = find_token_entries(tokens or {}, inputs, pixels)
        token_entries = {i for kind in kinds for entity in kind for i in entity}
        kept_entries = [i for i in range(inputs) if i not in token_entries]
        own_entries = [i for i in kept_entries if i not in pixels]
        if not kinds:
            runs = torch.tensor(own_entries).tensor_split(_DEFAULT_TOKENS)
            kinds = [[run.tolist()] for run in runs if len(run)]

        self.own, self.kept = _SelectEntries(own_entries), _SelectEntries(kept_entries)
        # A last input of 1 replaces the bias, because an agent may have no entries of its own.
        self.agent = nn.Linear(len(own_entries) + 1, width, bias=False)
        self.kinds = nn.ModuleList(
            nn.Sequential(_SelectEntries(kind), nn.Linear(len(kind[0]), width)) for kind in kinds
        )
        self.rounds = nn.ModuleList(_AttentionLayer(width, heads) for _ in range(layers))
        shifted_images = [
            replace(image, offset=kept_entries.index(image.offset)) for image in images
        ]
        self.mlp = MLP(len(kept_entries) + width, outputs, hidden, activation, shifted_images, gain)
        self.last_layer = "mlp.head"
        self._activate = getattr(nn.functional, activation)

    def forward(self, x: Tensor) -> Tensor:
        agent = self.agent(nn.functional.pad(self.own(x), (0, 1), value=1))[:, None]
        tokens = self._activate(torch.cat([agent, *(kind(x) for kind in self.kinds)], 1))
        *earlier, last = self.rounds
        for attend in earlier:
            tokens = self._activate(attend(tokens, tokens))
        return self.mlp(torch.cat([self.kept(x), last(tokens[:, :1], tokens)[:, 0]], 1))
