import pytest
import torch

from lapwave.learn import optimizers


def descend(method, **options):
    x = torch.tensor([3.0, -2.0], requires_grad=True)
    optimizer = method([x], **options)

    def loss():
        optimizer.zero_grad()
        value = (x - 1).pow(4).sum()
        value.backward()
        return value.detach()

    for _ in range(3):
        optimizer.step(loss)
        optimizer.load_state_dict(optimizer.state_dict())
    return x.detach()


@pytest.mark.parametrize(
    ("name", "options"),
    [("Adam", {"weight_decay": 0.1, "fused": True}), ("AdamW", {"weight_decay": 0.1}), ("LBFGS", {"max_iter": 2})],
)
def test_the_steps_are_torchs_own(name, options):
    ours = descend(getattr(optimizers, name), lr=0.1, **options)
    assert torch.equal(ours, descend(getattr(torch.optim, name), lr=0.1, **options))
    assert ours[0] < 3 and ours[1] > -2
