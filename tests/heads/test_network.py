import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from uqrl.core.streams import Streams
from uqrl.heads.anchored import AnchoredBelief
from uqrl.heads.ensemble import Architecture, Ensemble
from uqrl.heads.losses import pinball_slope
from uqrl.heads.network import StackedNetwork, orthogonal, uniform

STREAMS = Streams.start(0, 2)


@given(
    st.lists(st.integers(1, 6), min_size=3, max_size=5), st.sampled_from(["all", "index", "vector"])
)
def test_gradients_by_hand_equal_autograds(widths, kind):
    network = StackedNetwork.draw(STREAMS, 3, widths, uniform)
    inputs = {
        "all": None,
        "index": (STREAMS.uniform(None, 3, 7).flatten(0, 1) * widths[0]).long(),
        "vector": STREAMS.normal(None, 3, 7, widths[0]).flatten(0, 1),
    }[kind]
    activations = network.forward(inputs)
    slope = activations[-1].sin()
    gradients = [torch.empty_like(tensor) for tensor in network.parameters]
    network.backward(inputs, activations, slope, gradients)

    leaves = [tensor.clone().requires_grad_() for tensor in network.parameters]
    expected = torch.autograd.grad(StackedNetwork(leaves).forward(inputs)[-1], leaves, slope)
    torch.testing.assert_close(gradients, list(expected))


def test_an_index_stands_for_a_one_hot_row():
    by_index, by_row = (
        Ensemble(Architecture(5, finite, 2, members=3, quantiles=4, prior_scale=2), STREAMS)
        for finite in (True, False)
    )
    index = torch.tensor([[4, 0, 0], [1, 2, 3]])
    torch.testing.assert_close(by_index.predict(index), by_row.predict(torch.eye(5)[index]))


def test_orthogonal_weights_have_the_gain_as_every_singular_value():
    for shape in [(4, 7), (7, 4)]:
        weights, _ = orthogonal(3)(STREAMS, 1, *shape)
        torch.testing.assert_close(torch.linalg.svdvals(weights), torch.full((2, 1, 4), 3.0))


@pytest.mark.parametrize("target_members", [1, 3])
def test_the_pinball_slope_equals_that_of_the_full_table(target_members):
    quantiles = STREAMS.normal(None, 3, 5).requires_grad_()
    targets = STREAMS.fork("targets").normal(None, target_members, 8).sort().values
    levels = torch.tensor([0.1, 0.3, 0.5, 0.7, 0.9])[:, None]
    error = targets[..., None, :] - quantiles[..., None]
    torch.maximum(levels * error, (levels - 1) * error).mean(dim=-1).sum().backward()
    torch.testing.assert_close(pinball_slope(quantiles.detach(), targets), quantiles.grad)


def test_the_anchored_covariance_is_centred_within_each_action():
    first = torch.tensor([[0.0, 2.0], [100.0, 100.0]])
    second = torch.tensor([[1.0, 5.0], [100.0, 100.0]])
    belief = AnchoredBelief(None, torch.stack([first, second]))
    assert belief.aleatoric.tolist() == [2, 0]
    assert belief.epistemic.tolist() == [2.5, 0]
