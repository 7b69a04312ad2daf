from dataclasses import replace
from pathlib import Path

import pytest
import torch

import lapwave as lw
from lapwave.learn.checkpoints import Checkpoint, checksum, discard_checkpoint
from lapwave.learn.training import Patience, Validation, train

GRAPH = lw.graph.scale_free(60, 3)
X, Y = torch.randn(60, 4, generator=torch.Generator().manual_seed(0)), torch.arange(60) % 2


class Crash(Exception):
    pass


def fit(checkpoint, crash_at=None, worsens=False):
    """Six epochs of three steps, with all that has a state: samples, dropout, batch norm, Adam and a schedule."""
    torch.manual_seed(0)
    model, steps = lw.models.SAGE(4, 8, 2, norm="batch"), []
    optimizer = torch.optim.Adam(model.parameters(), 0.05)

    def loss(batch):
        if len(steps) == crash_at:
            raise Crash
        steps.append(None)
        return torch.nn.functional.cross_entropy(model(batch.features, batch.blocks), Y[batch.receivers])

    history = train(
        model,
        optimizer,
        lw.NeighborLoader(lw.NeighborSampler(GRAPH, [2, 2]), range(30), 10, features=X),
        loss,
        lambda: Validation(torch.nn.functional.cross_entropy(model(X, GRAPH)[30:], Y[30:]), -len(steps) * worsens),
        epochs=6,
        stopping=Patience(4),
        scheduler=torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.8**epoch),
        checkpoint=checkpoint,
    )
    return history, [tensor.tolist() for tensor in model.state_dict().values()], len(steps)


@pytest.fixture
def checkpoint(tmp_path):
    return Checkpoint(tmp_path / "checkpoint", {"data": 1, "fanouts": (2, 2)}, resume=True)


@pytest.mark.parametrize(("crash_at", "steps_left"), [(1, 18), (7, 12), (17, 3)])
def test_resuming_gives_the_uninterrupted_result(checkpoint, crash_at, steps_left):
    with pytest.raises(Crash):
        fit(checkpoint, crash_at)
    assert fit(checkpoint) == (*fit(None)[:2], steps_left)


def test_training_that_had_stopped_takes_no_further_step(checkpoint):
    *result, steps = fit(checkpoint, worsens=True)
    assert steps == 15 and fit(checkpoint, worsens=True) == (*result, 0)


@pytest.mark.parametrize("renames", range(3, 8))
def test_a_crash_while_saving_leaves_a_whole_checkpoint(checkpoint, monkeypatch, renames):
    rename, done = Path.replace, []

    def failing(path, target):
        if len(done) == renames:
            raise Crash
        done.append(rename(path, target))

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(Path, "replace", failing)
        fit(checkpoint)
    *result, steps = fit(checkpoint)
    assert (*result, 18) == fit(None) and steps < 18
    assert sorted(path.suffix for path in checkpoint.folder.iterdir()) == [".json", ".safetensors"]


def test_a_checkpoint_is_neither_replaced_unasked_nor_taken_for_another(checkpoint):
    checkpoint.save({"weights": [torch.ones(3)]})
    with pytest.raises(lw.InputError, match=r"holds a checkpoint\. Go on from it with `resume=True`"):
        replace(checkpoint, resume=False).load()
    with pytest.raises(lw.InputError, match=r"differs in: data, seed\."):
        replace(checkpoint, identity={"data": 2, "fanouts": [2, 2], "seed": 0}).load()
    next(checkpoint.folder.glob("*.safetensors")).write_bytes(b"")
    with pytest.raises(lw.InputError, match="truncated or damaged"):
        checkpoint.load()


def test_discarding_spares_other_files(checkpoint):
    checkpoint.save({})
    (checkpoint.folder / "notes.txt").touch()
    discard_checkpoint(checkpoint.folder)
    assert [path.name for path in checkpoint.folder.iterdir()] == ["notes.txt"]


def test_a_checksum_sees_every_value_but_expands_none():
    values = torch.zeros(600_000, 2)
    before = checksum([values])
    values[-1, -1] = 1
    assert checksum([values]) != before
    assert checksum([torch.ones(()).expand(10**12)]) == checksum([torch.ones(1)])
