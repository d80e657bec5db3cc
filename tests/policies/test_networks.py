import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.testing import assert_close

from algatross.core.spaces import ObservationCodec
from algatross.policies.networks import GRU, MLP
from tests.support.learners import LOOPED_CELL, Remembering, Residual
from tests.support.toy_worlds import vector


def with_pictures(*shapes):
    parts = [vector(2), *(spaces.Box(0, 1, shape) for shape in shapes), vector(1)]
    codec = ObservationCodec(spaces.Tuple(parts))
    assert len(codec.images) == len(shapes)
    return codec.size, lambda: MLP(codec.size, 3, (8,), "tanh", codec.images)


NETWORKS = {
    "tanh": (5, lambda: MLP(5, 3, (8, 6), "tanh")),
    "relu": (5, lambda: MLP(5, 3, (8, 6), "relu")),
    "elu": (5, lambda: MLP(5, 3, (8, 6), "elu")),
    "linear": (5, lambda: MLP(5, 3, (), "tanh")),
    "gru": (5, lambda: GRU(5, 3, (8,), "tanh")),
    "pictures": with_pictures((9, 12, 3), (2, 8, 8)),
    "large picture": with_pictures((70, 9, 1)),
    "a user's": (5, lambda: Residual(5, 3)),
    "a user's recurrent": (5, lambda: Remembering(5, 3)),
}


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@LOOPED_CELL
@pytest.mark.parametrize("name", NETWORKS)
def test_a_stack_gives_the_outputs_and_gradients_of_its_networks_run_alone(name):
    inputs, make = NETWORKS[name]
    networks = [make().eval() for _ in range(3)]
    for parameter in (p for network in networks for p in network.parameters()):
        parameter.data += 0.1 * torch.randn_like(parameter)
    weights, _ = torch.func.stack_module_state(networks)
    size = networks[0].state_size
    x, state = torch.randn(3, inputs, 4), torch.randn(3, size, 4) if size else None

    outputs, next_state = networks[0].stacked(weights, x, state)
    outputs.square().sum().backward()

    for k, network in enumerate(networks):
        alone = network(x[k].T, state[k].T) if size else (network(x[k].T),)
        alone[0].square().sum().backward()
        assert_close(outputs[k].T, alone[0])
        if size:
            assert_close(next_state[k].T, alone[1])
        for key, parameter in network.named_parameters():
            assert_close(weights[key].grad[k], parameter.grad, atol=1e-4, rtol=1e-4)


def test_the_gru_is_torchs_gru_cell():
    gru, cell = GRU(4, 2, (), "tanh"), nn.GRUCell(4, 4)
    gru.from_input.load_state_dict({"weight": cell.weight_ih, "bias": cell.bias_ih})
    gru.from_state.load_state_dict({"weight": cell.weight_hh, "bias": cell.bias_hh})
    x, state = torch.randn(2, 3, 4)
    assert_close(gru(x, state)[1], cell(x, state))


def test_a_picture_is_read_alike_with_its_channels_first_or_last():
    first, last = (
        MLP(270, 2, (), "tanh", ObservationCodec(spaces.Box(0, 1, shape)).images)
        for shape in ((3, 9, 10), (9, 10, 3))
    )
    last.load_state_dict(first.state_dict())
    pictures = torch.rand(2, 3, 9, 10)
    assert_close(first(pictures.flatten(1)), last(pictures.movedim(1, 3).flatten(1)))
