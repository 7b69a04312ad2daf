"""The fused norms against torch's, on inputs large enough to take their path."""

import pytest
import torch
from torch.nn.functional import elu

import lapwave as lw
from lapwave.sparse import Activation, normalization

PAIRS = [(lw.nn.BatchNorm, torch.nn.BatchNorm1d), (lw.nn.LayerNorm, torch.nn.LayerNorm)]


@pytest.fixture(autouse=True)
def _always_fused(monkeypatch):
    monkeypatch.setattr(normalization, "_FEWEST_ELEMENTS", 0)


@pytest.mark.parametrize("shape", [(12, 7), (2, 6, 7)])
@pytest.mark.parametrize("kinds", PAIRS)
def test_outputs_gradients_and_running_statistics_are_torchs(kinds, shape):
    ours, theirs = (kind(7).double() for kind in kinds)
    for parameter in ours.parameters():
        torch.nn.init.normal_(parameter)
    theirs.load_state_dict(ours.state_dict())
    x, upstream = torch.randn(shape, dtype=torch.float64, requires_grad=True), torch.randn(shape).double()
    for training in (True, False):
        actual = ours.train(training)(x, Activation("elu"))
        expected = elu(theirs.train(training)(x.view(-1, 7))).view(shape)
        torch.testing.assert_close(
            [actual, *torch.autograd.grad(actual, [x, *ours.parameters()], upstream), ours.state_dict()],
            [expected, *torch.autograd.grad(expected, [x, *theirs.parameters()], upstream), theirs.state_dict()],
        )


@pytest.mark.parametrize("kind", [lw.nn.BatchNorm, lw.nn.LayerNorm])
def test_second_derivatives(kind):
    norm, x = kind(7).double(), torch.randn(5, 7, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: norm(x, Activation("elu")), [x], fast_mode=True)


def test_a_batch_of_one_row_is_refused_as_by_torch():
    with pytest.raises(ValueError, match="more than 1 value"):
        lw.nn.BatchNorm(7)(torch.ones(1, 7))


def test_a_hub_in_the_first_row_costs_a_batch_norm_no_digits():
    x = torch.randn(4000, 16, generator=torch.Generator().manual_seed(0))
    x[0] = 100
    expected = torch.nn.functional.batch_norm(x.double(), None, None, training=True)
    torch.testing.assert_close(lw.nn.BatchNorm(16)(x).double(), expected, rtol=2e-5, atol=2e-5)
