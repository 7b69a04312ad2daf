"""What `accelerate` keeps of a whole model, and of the process around it."""

import copy
import inspect
import pickle
import subprocess
import sys
import threading

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.overrides import has_torch_function
from torch.utils.checkpoint import checkpoint

import lapwave as lw
from lapwave.acceleration import sizes
from lapwave.messages import evaluation, tiles

pyg = pytest.importorskip("torch_geometric.nn")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

NODES, EDGES, W = 30, 200, 20


class Own(pyg.MessagePassing):
    def __init__(self):
        super().__init__("mean")
        self.scale = nn.Parameter(torch.randn(W))

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j):
        return torch.tanh(x_j * self.scale - x_i)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.own, self.last = pyg.GCNConv(W, W), Own(), pyg.GATConv(W, 3)

    def forward(self, x, edge_index):
        h = self.first(x, edge_index)
        h += self.own(h, edge_index)
        return self.last(functional.dropout(h.relu(), 0.5, self.training), edge_index)


@pytest.fixture
def case():
    torch.manual_seed(0)
    plain = Net().double().eval()
    return plain, lw.accelerate(copy.deepcopy(plain)), torch.randn(NODES, W).double(), torch.randint(NODES, (2, EDGES))


def result(model, *inputs):
    out = model(*inputs)
    return out, torch.autograd.grad(out.sin().sum(), list(model.parameters()), materialize_grads=True)


def assert_fused(model):
    count = sum(isinstance(each, pyg.MessagePassing) for each in model.modules())
    assert lw.acceleration_report(model).startswith(f"{count} of {count} layers fused"), lw.acceleration_report(model)


def test_the_class_the_call_and_the_state_stay(case):
    plain, fast, x, index = case
    assert [type(each) for each in fast.modules()] == [type(each) for each in plain.modules()]
    assert repr(fast) == repr(plain)
    assert inspect.signature(fast.last.forward) == inspect.signature(plain.last.forward)
    torch.testing.assert_close(result(fast, x, index), result(plain, x, index))
    torch.testing.assert_close(fast.state_dict(), plain.state_dict())
    assert_fused(fast)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_accelerated_and_has_its_own_weights(case, duplicate):
    plain, fast, x, index = case
    fast(x, index)
    other = duplicate(fast)
    nn.init.zeros_(fast.own.scale)
    torch.testing.assert_close(result(other, x, index), result(plain, x, index))
    assert_fused(other)


def test_it_can_be_repeated_and_undone(case):
    plain, fast, x, index = case
    torch.testing.assert_close(lw.accelerate(fast)(x, index), plain(x, index))
    assert b"lapwave" not in pickle.dumps(lw.accelerate(fast, enabled=False))
    assert "as before: not accelerated" in lw.acceleration_report(fast)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "edit", [lambda i: i[0].copy_(i[0].flip(0)), lambda i: i.numpy().put(-1, 0), lambda i: i.data.fill_(1)]
)
def test_a_graph_that_is_edited_in_place_is_never_stale(case, edit, mode):
    plain, fast, x, index = case
    index[1, -1] = 5
    with mode():
        index = index.clone()
        before = fast(x, index)
        edit(index)
        torch.testing.assert_close(fast(x, index), plain(x, index))
        assert not torch.allclose(before, plain(x, index))


def test_graphs_that_change_at_each_step_do_not_pile_up(case):
    plain, fast, x, _ = case
    with torch.inference_mode():
        fast.own(x, first := torch.randint(NODES, (2, EDGES)))
    for index in [first.clone(), *torch.randint(NODES, (20, 2, EDGES)), first.int()[:, ::2]]:
        torch.testing.assert_close(result(fast.own, x, index), result(plain.own, x, index))
    assert len(fast.own.forward._known._ends) <= 12


def test_a_sparse_matrix_that_is_edited_in_place(case):
    _, _, x, index = case
    layer = pyg.GraphConv(W, W).double()
    fast = lw.accelerate(copy.deepcopy(layer))
    matrix = torch.sparse_coo_tensor(index, torch.rand(EDGES).double(), (NODES, NODES)).to_sparse_csr()
    for edit in matrix.values(), matrix.col_indices(), matrix.crow_indices()[1:]:
        fast(x, matrix)
        edit.numpy()[0] = 0
        torch.testing.assert_close(fast(x, matrix), layer(x, matrix))
    assert_fused(fast)


def test_an_index_out_of_range_gives_pygs_error_and_leaves_no_mode_on(case):
    _, fast, x, index = case
    index[0, 3] = NODES
    with pytest.raises(IndexError, match="larger than 29"):
        fast.own(x, index)
    assert not has_torch_function([x])


def test_ctrl_c_and_other_threads_see_no_mode(case):
    _, fast, x, index = case
    seen = []

    def interrupt(*_):
        thread = threading.Thread(target=lambda: seen.append(has_torch_function([x])))
        thread.start()
        thread.join()
        seen.append(has_torch_function([x]))
        raise KeyboardInterrupt

    fast.own.register_forward_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        fast(x, index)
    assert [*seen, has_torch_function([x])] == [False, True, False]


def test_hooks_run_and_see_real_messages(case):
    plain, fast, x, index = case
    found = []
    for model in plain, fast:
        seen = []
        model.own.register_message_forward_hook(lambda _, inputs, out, seen=seen: seen.append(out))
        model.first.register_propagate_forward_hook(lambda _, inputs, out: out * 2)
        model.last.register_forward_pre_hook(lambda _, inputs: (inputs[0] + 1, inputs[1]))
        out = model(x, index)
        found.append((out, seen[0], torch.autograd.grad(out.square().sum(), seen)))
    torch.testing.assert_close(*found)
    assert "as before: a hook looks at its messages" in lw.acceleration_report(fast)


@pytest.mark.parametrize("name", ["GATConv", "GATv2Conv", "TransformerConv"])
def test_returned_attention_is_real_and_has_its_gradient(case, name):
    _, _, x, index = case
    layer, found = getattr(pyg, name)(W, W, 2).double(), []
    for each in copy.deepcopy(layer), lw.accelerate(layer):
        out, (edges, alpha) = each(x, index, return_attention_weights=True)
        assert type(alpha) is torch.Tensor
        found.append((edges, alpha, torch.autograd.grad(out.square().sum(), alpha)))
    torch.testing.assert_close(*found)


def test_a_change_in_place_before_the_backward_pass_is_an_error_not_a_wrong_gradient(case):
    _, fast, x, index = case
    out = fast.own(x, index)
    x += 1
    with pytest.raises(RuntimeError, match="changed in place"):
        out.sum().backward()


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("whole", [False, True])
def test_a_checkpoint_replays_the_same_dropout(case, reentrant, whole):
    class Checkpointed(Net):
        def block(self, x, index):
            return functional.dropout(self.own(self.first(x, index), index).exp(), 0.5)

        def forward(self, x, index):
            return self.block(x, index) if whole else checkpoint(self.block, x, index, use_reentrant=reentrant)

    plain, _, x, index = case
    fast = lw.accelerate(Checkpointed().double())
    fast.load_state_dict(plain.state_dict())
    x.requires_grad_()
    out = checkpoint(fast, x, index, use_reentrant=reentrant) if whole else fast(x, index)
    out.sum().backward()
    expected = plain.own(plain.first(x, index), index).exp() * 2 * (out != 0)
    torch.testing.assert_close((out, x.grad), (expected, *torch.autograd.grad(expected.sum(), x)))


def test_dropout_follows_the_seed_and_keeps_the_mean():
    fast, x = lw.accelerate(nn.Dropout(0.25)), torch.ones(300, 100)
    first, second = (fast(x) for _ in map(torch.manual_seed, [1, 1]))
    assert torch.equal(first, second)
    assert not torch.equal(first, fast(x))
    assert float(first.mean()) == pytest.approx(1, abs=0.02)


def test_a_gradient_of_a_gradient(case):
    plain, fast, x, index = case
    found = []
    for model in plain, fast:
        (force,) = torch.autograd.grad(model(x.requires_grad_(), index).sin().sum(), x, create_graph=True)
        found.append(torch.autograd.grad(force.square().sum(), list(model.parameters())))
    torch.testing.assert_close(*found)


def test_a_network_on_each_edge_runs_on_tiles(case, monkeypatch):
    monkeypatch.setitem(tiles.TILE_SIZE, "cpu", 900)
    monkeypatch.setattr(evaluation, "_TILES_HELD_WHOLE", 0)
    _, _, x, index = case
    layer = pyg.EdgeConv(nn.Sequential(nn.Linear(2 * W, W), nn.ReLU(True), nn.Linear(W, W), nn.ReLU())).double()
    torch.testing.assert_close(result(copy.deepcopy(layer), x, index), result(lw.accelerate(layer), x, index))
    assert "on tiles of edges for linear" in lw.acceleration_report(layer)


def test_to_hetero_with_lazy_widths():
    class Two(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = pyg.SAGEConv((-1, -1), W), pyg.GATConv((-1, -1), W, add_self_loops=False)

        def forward(self, x, edge_index):
            return self.b(self.a(x, edge_index).relu(), edge_index)

    index = torch.stack([torch.randint(9, (EDGES,)), torch.randint(NODES, (EDGES,))])
    relations = {("user", "likes", "item"): index, ("item", "liked", "user"): index.flip(0)}
    x = {"user": torch.randn(9, 21), "item": torch.randn(NODES, 22)}
    for model in (
        lw.accelerate(pyg.to_hetero(Two(), (list(x), list(relations)))),
        pyg.to_hetero(lw.accelerate(Two()), (list(x), list(relations))),
    ):
        found = model(x, relations)
        assert_fused(model)
        torch.testing.assert_close(found, lw.accelerate(model, enabled=False)(x, relations), rtol=1e-4, atol=1e-4)


def test_other_tools_see_the_plain_model(case):
    plain, fast, x, index = case
    expected = plain.own(x, index)
    torch.testing.assert_close(torch.export.export(fast.own, (x, index)).module()(x, index), expected)
    torch.testing.assert_close(torch.compile(fast.own, backend="eager", fullgraph=True)(x, index), expected)
    torch.testing.assert_close(torch.vmap(lambda each: fast.own(each, index))(x[None])[0], expected)
    with torch.autocast("cpu"):
        assert torch.equal(fast.float()(x.float(), index), plain.float()(x.float(), index))
    assert "autocast" in lw.acceleration_report(fast)


def test_small_graphs_run_as_before(case, monkeypatch):
    plain, fast, x, index = case
    monkeypatch.setattr(sizes, "FEWEST_NUMBERS", EDGES * W + 1)
    assert torch.equal(fast(x, index), plain(x, index))
    assert lw.acceleration_report(fast).count("too small") == 3


def test_pyg_is_never_imported():
    code = "import sys, torch, lapwave; lapwave.accelerate(torch.nn.ReLU()); sys.exit('torch_geometric' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
