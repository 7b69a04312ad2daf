"""Exported networks, run by a process that cannot import lapwave."""

import subprocess
import sys

import pytest
import torch

import lapwave as lw

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")

RUN = """
import sys
sys.modules["lapwave"] = None
import onnxruntime, torch
for path, inputs, expected in torch.load(sys.argv[1]):
    if path.endswith(".pt2"):
        found = torch.export.load(path).module()(*inputs)
    else:
        given = {name: each.numpy() for name, each in zip(["x", "edge_index", "edge_weight", "edge_features"], inputs)}
        found = torch.from_numpy(onnxruntime.InferenceSession(path).run(None, given)[0])
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5, msg=path)
"""


def weighted(nodes, edges):
    """With loops, repeats and a node without edges."""
    return lw.Graph.from_edges(*torch.randint(nodes - 1, (2, edges)), torch.rand(edges) + 0.1, nodes)


def test_the_four_networks_agree_in_onnx_runtime_and_in_plain_torch(tmp_path):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    torch.manual_seed(0)
    graph, other, x, cases = weighted(40, 150), weighted(23, 300), torch.randn(40, 5), []
    for name in "GCN", "SAGE", "GAT", "ChebNet":
        model = getattr(lw.models, name)(5, 8, 3)
        for fixed, suffix in [(True, "onnx"), (False, "onnx"), (name in ("GCN", "GAT"), "pt2")]:
            path = tmp_path / f"{name}-{fixed}.{suffix}"
            lw.export(model.train(), x, graph, path, fixed_graph=fixed)
            assert model.training
            given = torch.randn(40 if fixed else 23, 5)
            expected = model.eval()(given, graph if fixed else other).detach()
            cases.append((str(path), [given] if fixed else [given, *other.to_tensors()], expected))
            if suffix == "pt2":
                assert x.numpy().tobytes() not in path.read_bytes()
            else:
                # Its threads race when two edges have one receiver, which only a large graph would show.
                adding = [node for node in onnx.load(path).graph.node if node.op_type == "ScatterND"]
                assert all(each.s == b"none" for node in adding for each in node.attribute)
    model, rows = lw.models.GINE(5, 8, 3, edge_features=2).eval(), torch.randn(150, 2)
    lw.export(model, x, graph, tmp_path / "edges.onnx", fixed_graph=False, edge_features=rows)
    index, weight = other.to_tensors()
    given = [x[:23], index, weight, torch.randn(len(weight), 2)]
    expected = model(given[0], lw.Graph.from_edges(*index, weight, 23), given[3]).detach()
    cases.append((str(tmp_path / "edges.onnx"), given, expected))
    torch.save(cases, tmp_path / "cases")
    subprocess.run([sys.executable, "-c", RUN, tmp_path / "cases"], check=True)


def test_mistakes_are_named(tmp_path):
    model, graph, x = lw.models.GCN(5, 8, 3), weighted(9, 20), torch.ones(9, 5)
    with pytest.raises(lw.InputError, match=r"\.pt2 or \.onnx"):
        lw.export(model, x, graph, tmp_path / "model.pt")
    with pytest.raises(lw.InputError, match="fixed_graph=True"):
        lw.export(model, x, lw.GraphBatch.from_graphs([graph]), tmp_path / "model.pt2", fixed_graph=False)
