import pytest
import torch

from lapwave.errors import InputError
from lapwave.learn.training import Patience, RisingLoss, Validation, train


def run(validations, stopping, **options):
    """Train a weight that rises by 1 in each epoch: the number of epochs run, and the weight kept."""
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(model.weight)
    remaining = iter(validations)

    def loss(_):
        assert model.training
        return -model.weight.sum()

    def validate():
        assert not model.training and not torch.is_grad_enabled()
        return Validation(*next(remaining))

    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    history = train(model, optimizer, [None], loss, validate, epochs=len(validations), stopping=stopping, **options)
    assert model.weight.item() == history.best_epoch + 1
    return len(history.losses), model.weight.item()


CURVE = [(5, 0.1), (4, 0.5), (3, 0.5), (2, 0.4), (2.5, 0.3), (2.6, 0.2), (2.7, 0.2), (1, 0.9)]


@pytest.mark.parametrize(
    ("stopping", "expected"),
    [
        (None, (8, 8)),
        (Patience(2), (5, 3)),
        (Patience(2, "loss"), (6, 4)),
        (Patience(2, "both"), (6, 3)),
        (Patience(5), (8, 8)),
        (RisingLoss(2), (6, 6)),
    ],
)
def test_stopping_rules(stopping, expected):
    assert run(CURVE, stopping) == expected


def test_the_bar_is_shown_only_on_a_terminal(capsys, monkeypatch):
    run(CURVE, None, progress=True)
    assert capsys.readouterr().err == ""
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    run(CURVE, None, progress=True)
    assert "8/8" in capsys.readouterr().err


def test_a_loss_that_is_not_finite_stops_training():
    model = torch.nn.Linear(1, 1)
    with pytest.raises(InputError, match="nan in epoch 1"):
        train(model, torch.optim.SGD(model.parameters()), [torch.tensor([torch.nan])], model, None, epochs=3)


def test_a_validation_of_nan_is_refused():
    with pytest.raises(InputError, match="validation loss or score became NaN"):
        run([(1, torch.nan), (0.5, 0.9)], Patience(3))


def test_an_interruption_leaves_the_best_weights():
    model, scores = torch.nn.Linear(1, 1, bias=False), [0.1, 0.9]
    start = model.weight.item()

    def validate():
        if not scores:
            raise KeyboardInterrupt
        return Validation(1, scores.pop())

    with pytest.raises(KeyboardInterrupt):
        train(
            model,
            torch.optim.SGD(model.parameters(), lr=1),
            [torch.ones(1)],
            model,
            validate,
            epochs=5,
            stopping=Patience(9),
        )
    assert model.weight.item() == pytest.approx(start - 1)
