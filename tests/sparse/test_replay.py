"""A replayed call gives what the layers' own code gives, to the bit, whatever happens between the calls."""

import copy
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint
from torch.utils.hooks import RemovableHandle

import lapwave as lw
from lapwave import models
from lapwave.kernels.cpu import dense, tape
from lapwave.sparse import SparseMatrix, replay

NODES = 600
SIZES = 16, 16, 16
GRAPH = lw.graph.scale_free(NODES, 2)
STEPS = 6


@pytest.fixture(autouse=True)
def runs(monkeypatch):
    """The tapes that have been run. The second call is the recorded one."""
    monkeypatch.setattr(replay, "_CALLS_BEFORE", 2)
    lw.sparse.empty_cache()
    seen, run = [], tape.Tape.run
    monkeypatch.setattr(tape.Tape, "run", lambda self: seen.append(self) or run(self))
    return seen


def features(sparse=False):
    x = torch.randn(NODES, SIZES[0], generator=torch.Generator().manual_seed(0))
    return SparseMatrix.from_matrix(x * (x > 1)) if sparse else x


def plain_step(model, x, step):
    out = model.train()(x, GRAPH)
    out.square().mean().backward()
    with torch.no_grad():
        return [out.detach(), model.eval()(x, GRAPH)]


def history(build, make_x=features, step=plain_step):
    """All that some steps of training give."""
    torch.manual_seed(0)
    model, x, seen = build(), make_x(), []
    for number in range(STEPS):
        model.zero_grad()
        seen += step(model, x, number)
        for parameter in (each for each in model.parameters() if each.grad is not None):
            seen.append(parameter.grad)
            parameter.detach().sub_(parameter.grad.sign(), alpha=0.01)
    return [*seen, *model.buffers(), torch.rand(1)]


def assert_same(*arguments):
    found = history(*arguments)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replay, "_suits", lambda *_: False)
        torch.testing.assert_close(found, history(*arguments), rtol=0, atol=0)


NETWORKS = {
    "gcn": partial(models.GCN, *SIZES, 3, input_dropout=0.3),
    "gcn, batch norm": partial(models.GCN, *SIZES, 3, norm="batch", residual="identity", head=True),
    "gcn, pair norm": partial(models.GCN, *SIZES, norm="pair", activation="elu", jumping_knowledge="max"),
    "gcn, one output": partial(models.GCN, 16, 16, 1),
    "sage": partial(models.SAGE, *SIZES, norm="layer", residual="linear", jumping_knowledge="concat"),
    "sage, max": partial(models.SAGE, *SIZES, aggregator="max_pool", normalize=True),
    "gin": partial(models.GIN, *SIZES, learn_epsilon=True),
    "chebnet": partial(models.ChebNet, *SIZES, lambda_max="computed"),
    "gat": partial(models.GAT, *SIZES, heads=2, output_heads=2, attention_dropout=0.3, message_dropout=0.3),
    "gatv2": partial(models.GAT, *SIZES, heads=2, output_heads=2, attention_dropout=0.3, v2=True),
    "mlp": partial(models.MLP, *SIZES),
    "appnp": partial(models.APPNP, *SIZES, filter_dropout=0.2),
    "decoupled": lambda: models.Decoupled(lw.nn.GCNConv(16, 16), *SIZES),
    "gcnii": partial(models.GCNII, *SIZES, 2),
    "network": partial(models.Network, lambda a, b, _: lw.nn.SAGEConv(a, b, "gcn"), *SIZES),
}
GCN = NETWORKS["gcn"]


def joined():
    return models.Joined([16, 16], 16, GCN(), 0.5, 0.3)


def test_every_declared_class_has_a_case():
    tried = {type(each) for build in [*NETWORKS.values(), joined] for each in build().modules()}
    assert replay._REPLAYABLE - tried <= {torch.nn.Identity}


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_training_is_the_same_to_the_bit(name, sparse, runs):
    assert_same(NETWORKS[name], partial(features, sparse))
    assert len(runs) == 3 * (STEPS - 2)


def test_inputs_may_change_in_place_and_be_strided(runs):
    def step(model, inputs, number):
        inputs[1].numpy()[number] *= 3
        return plain_step(model, list(inputs), number)

    assert_same(joined, lambda: [features(True), features().T.contiguous().T], step)
    assert len(runs) == 3 * (STEPS - 2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_copies_are_made_again_in_inference_mode(dtype, runs):
    @torch.inference_mode()
    def step(model, x, number):
        return [model.eval()(x.add_(1), GRAPH)]

    assert_same(lambda: models.SAGE(*SIZES).to(dtype), lambda: features().to(dtype).T.contiguous().T, step)
    assert len(runs) == STEPS - 2


def test_zeros_are_skipped_only_while_the_weights_are_finite(monkeypatch, runs):
    monkeypatch.setattr(dense, "_FEWEST_MULTIPLICATIONS", 0)
    model, x = models.MLP(64, 64, 64, 1), torch.zeros(NODES, 64)
    for _ in range(3):
        model(x, GRAPH).sum().backward()
    model.convs[0].weight.detach()[0, 0] = torch.inf
    assert model(x, GRAPH)[:, 0].isnan().all() and len(runs) == 3


@pytest.mark.parametrize(
    "build",
    [
        partial(models.GCN, *SIZES, drop_edge=0.3),
        partial(models.APPNP, *SIZES, drop_edge=0.3),
        partial(models.GIN, *SIZES, batch_norm=False, norm="batch"),
        partial(models.GPRGNN, *SIZES),
        partial(models.SAGE, *SIZES, aggregator="lstm"),
    ],
)
def test_what_python_decides_from_values_is_decided_each_time(build):
    def forgetful():
        model = build()
        for norm in getattr(model, "norms", None) or ():
            norm.momentum = None
        return model

    assert_same(forgetful)


def replace_weight(model, x):
    model.convs[1].weight = torch.nn.Parameter(model.convs[1].weight.detach() * 2)


def replace_data(model, x):
    model.convs[1].weight.data = model.convs[1].weight.detach() * 2


CHANGES = {
    "a rate": lambda model, x: setattr(model, "dropout", 0.1),
    "a layer's setting": lambda model, x: setattr(model.convs[0], "self_loop", 2.0),
    "a layer": lambda model, x: model.convs.__setitem__(1, lw.nn.SAGEConv(16, 16)),
    "a layer's code": lambda model, x: setattr(model.convs[1], "forward", lambda h, g, activation: h * 2),
    "a parameter": replace_weight,
    "a parameter's memory": replace_data,
    "shared memory": lambda model, x: (model.share_memory(), x.share_memory_()),
    "freezing": lambda model, x: model.convs[0].requires_grad_(False),
    "a hook": lambda model, x: model.convs[0].register_forward_hook(lambda _, inputs, out: out + 1),
    "a gradient's hook": lambda model, x: model.convs[0].weight.register_hook(lambda grad: grad + 1),
    "a parametrisation": lambda model, x: torch.nn.utils.parametrizations.weight_norm(model.convs[0]),
    "the features' memory": lambda model, x: setattr(x, "data", x * 2),
    "the features' gradient": lambda model, x: x.requires_grad_(),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_takes_effect(name, runs):
    def step(model, x, number):
        if number == 3:
            CHANGES[name](model, x)
        return [*plain_step(model, x, number), x.grad]

    assert_same(GCN, features, step)
    assert runs


@pytest.mark.parametrize(("before", "after"), [(None, np.zeros(2)), ((torch.zeros(2),), (torch.ones(2),))])
def test_a_user_may_keep_anything_on_the_network(before, after):
    def step(model, x, number):
        model.notes = before if number < 3 else after
        return plain_step(model, x, number)

    assert_same(GCN, features, step)


BETWEEN_THE_PASSES = {
    "a bias": lambda layer: layer.bias.detach().add_(1),
    "freezing": lambda layer: layer.requires_grad_(False),
    "a gradient's hook": lambda layer: layer.weight.register_hook(lambda grad: grad / 2),
}


@pytest.mark.parametrize("name", BETWEEN_THE_PASSES)
def test_a_change_between_the_passes(name, runs):
    def step(model, x, number):
        out = model.requires_grad_()(x, GRAPH)
        made = BETWEEN_THE_PASSES[name](model.convs[-1])
        out.square().mean().backward()
        if isinstance(made, RemovableHandle):
            made.remove()
        return [out.detach()]

    assert_same(GCN, features, step)
    assert len(runs) == 2 * (STEPS - 2)


def two_views(model, x, number):
    outputs = [model(x, GRAPH) for _ in range(2)]
    (outputs[0] - outputs[1]).square().mean().backward()
    return [each.detach() for each in outputs]


def retained(model, x, number):
    out = model(x, GRAPH)
    out.sum().backward(retain_graph=True)
    other = model(x, GRAPH).relu_()
    out.square().sum().backward()
    return [out.detach(), other.detach()]


def checkpointed(model, x, number):
    if number < 3:
        return plain_step(model, x, number)
    checkpoint(model.train(), x, GRAPH, use_reentrant=False).sum().backward()
    return []


@pytest.mark.parametrize("step", [two_views, retained, checkpointed])
def test_other_ways_through_autograd(step, runs):
    assert_same(GCN, features, step)
    assert runs


@pytest.mark.parametrize("first", [1, 3])
def test_a_penalty_on_the_gradient(first):
    def step(model, x, number):
        if number < first:
            return plain_step(model, x, number)
        loss = model.train()(x, GRAPH).square().mean()
        gradients = torch.autograd.grad(loss, list(model.parameters()), create_graph=True)
        model(x, GRAPH)
        (loss + sum(each.square().sum() for each in gradients)).backward()
        return []

    def build():
        return GCN().double()

    found = history(build, lambda: features().double(), step)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replay, "_suits", lambda *_: False)
        torch.testing.assert_close(found, history(build, lambda: features().double(), step))


def trained():
    model, x = GCN(), features()
    for number in range(3):
        plain_step(model, x, number)
    return model, x


def test_autograd_still_refuses_a_changed_weight_and_a_second_pass():
    model, x = trained()
    loss = model.train()(x, GRAPH).sum()
    loss.backward()
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()
    loss = model(x, GRAPH).sum()
    model.convs[1].weight.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def test_autograd_still_refuses_changed_features(runs):
    model, x = models.MLP(*SIZES), features()
    for _ in range(2):
        model(x, GRAPH).sum().backward()
    loss = model(x, GRAPH).sum()
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()
    assert runs


def test_threads_may_call_at_once():
    model, x = trained()
    model.eval()

    def gradient(factor):
        return torch.autograd.grad(model(x, GRAPH).sum() * factor, model.convs[0].weight)[0] / factor

    expected = gradient(1)
    with ThreadPoolExecutor(3) as pool:
        assert all(each.equal(expected) for each in pool.map(gradient, [1, 2, 4, 8] * 8))


def test_a_recording_is_no_part_of_the_module_and_ends_with_it():
    model, x = trained()
    assert len(pickle.dumps(model)) < 20_000
    assert copy.deepcopy(model)(x, GRAPH).equal(model(x, GRAPH))
    assert sum(call.recording is not None for call in replay._calls.values()) == 2
    del model
    gc.collect()
    assert not replay._calls


def test_scores_for_each_edge_and_head_count_towards_the_size(monkeypatch):
    monkeypatch.setattr(replay, "_MOST_ENTRIES", 2 * GRAPH.incoming().pattern.num_entries)
    assert replay._can_record(NETWORKS["gat"](), GRAPH)
    assert not replay._can_record(NETWORKS["gatv2"](), GRAPH)


def test_an_interrupted_recording_leaves_no_trace(monkeypatch, runs):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    def step(model, x, number):
        if number == 1:
            with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
                patch.setattr(dense, "empty", lambda *_: tape.perform(interrupt))
                model.train()(x, GRAPH)
        return plain_step(model, x, number)

    monkeypatch.setattr(replay, "_CALLS_AFTER_FAILURE", 1)
    assert_same(GCN, features, step)
    assert len(runs) == 3 * (STEPS - 2)


def test_many_calls_keep_few_recordings():
    model, inputs = GCN(), [features() for _ in range(12)]
    for x in inputs * 3:
        model(x, GRAPH)
    assert sum(call.recording is not None for call in replay._calls.values()) == replay._MOST_RECORDINGS
