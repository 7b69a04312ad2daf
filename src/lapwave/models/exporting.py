"""A network as a file that runs without lapwave: a program of `torch.export`, or ONNX."""

import copy
import importlib.util
import io
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.checks import check_graph
from lapwave.graph.listing import Listing
from lapwave.nn.features import as_dense
from lapwave.sparse import Pattern, SparseMatrix
from lapwave.storage.files import write_file


def export(
    model: nn.Module,
    x: Any,
    graph: Graph,
    path: str | PathLike[str],
    *,
    fixed_graph: bool = True,
    edge_features: Tensor | None = None,
) -> None:
    """Write `model(x, graph)`, as in evaluation, to a `.pt2` file for `torch.export.load` or to an `.onnx` file.

    With `fixed_graph` the file holds the graph, and its one input is `x`, dense. Without, its inputs are `x`,
    `edge_index` and `edge_weight`, of any size: see `Graph.to_tensors`. If this graph is undirected, those must list
    each edge in both directions. Any `edge_features` are a last input, with a row for each edge of either list.
    """
    path = Path(path)
    if path.suffix not in (".pt2", ".onnx"):
        raise InputError(f"The file's name must end in .pt2 or .onnx, but is {path.name}.")
    if path.suffix == ".onnx" and importlib.util.find_spec("onnxscript") is None:
        raise InputError("Writing ONNX needs the extra `onnx`: install `lapwave[onnx]`.")
    check_graph(graph)
    if not fixed_graph and type(graph) is not Graph:
        raise InputError(f"A {type(graph).__name__} is more than a list of edges. Export it with `fixed_graph=True`.")
    model = copy.deepcopy(model).eval().requires_grad_(False)
    dtype = next(model.parameters(), torch.empty(0)).dtype
    parts = [as_dense(part, dtype).detach() for part in (x if isinstance(x, list) else [x])]
    names = [f"x{place}" for place in range(len(parts))] if isinstance(x, list) else ["x"]
    x = parts if isinstance(x, list) else parts[0]
    further = {} if edge_features is None else {"edge_features": edge_features.detach()}
    # This checks the input, and leaves the graph with the operators that the file is to hold.
    model(x, graph, **further)
    if fixed_graph:
        program = torch.export.export(_OnGraph(model, graph), (x, *further.values()))
    else:
        names += ["edge_index", "edge_weight"]
        free = torch.export.Dim.DYNAMIC
        by_node = [{part.dim() - 2: free} for part in parts]
        sizes = by_node if isinstance(x, list) else by_node[0], {1: free}, {0: free}, *({0: free} for _ in further)
        index, weight = graph.to_tensors()
        inputs = x, index, weight, *(rows.new_zeros(len(weight), *rows.shape[1:]) for rows in further.values())
        program = torch.export.export(_OnEdges(model, graph.directed), inputs, dynamic_shapes=sizes)
    if path.suffix == ".pt2":
        program.example_inputs = None  # The file would otherwise hold the user's features.
        torch.export.save(program, content := io.BytesIO())
        write_file(path, content.getvalue(), overwrite=True)
        return
    aten = torch.ops.aten
    portable = {
        aten.repeat_interleave.self_Tensor: _repeated,
        aten.index_add.default: _added,
        aten.index.Tensor: _taken,
    }
    program = program.run_decompositions(portable)
    converted = torch.onnx.export(program, input_names=[*names, *further], output_names=["output"], verbose=False)
    assert converted is not None
    write_file(path, converted.model_proto.SerializeToString(), overwrite=True)


def _repeated(rows: Tensor, counts: Tensor, dim: None = None, *, output_size: int) -> Tensor:
    """`repeat_interleave`, which ONNX lacks: mark where each run ends, and count the marks."""
    marks = counts.new_zeros(output_size + 1).scatter_add(0, counts.cumsum(0), torch.ones_like(counts))
    return rows.index_select(0, marks.cumsum(0)[:-1])


def _taken(x: Tensor, indices: list[Tensor | None]) -> Any:
    """`x[rows]` as Gather. It would become GatherND, which takes no int32."""
    rows = indices[0]
    if len(indices) > 1 or rows is None or rows.dim() != 1 or rows.dtype == torch.bool:
        return NotImplemented
    return x.index_select(0, rows)


def _added(out: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """`index_add` as ScatterElements. It would become ScatterND, whose threads in ONNX Runtime race for a row."""
    shape = [-1 if axis == dim % source.dim() else 1 for axis in range(source.dim())]
    return out.scatter_add(dim, index.long().view(shape).expand_as(source), source)


class _OnGraph(nn.Module):
    def __init__(self, model: nn.Module, graph: Graph) -> None:
        super().__init__()
        self.model = model
        self.graph = graph

    def forward(self, x: Any, edge_features: Tensor | None = None) -> Tensor:
        return _call(self.model, x, self.graph, edge_features)


def _call(model: nn.Module, x: Any, graph: Graph, edge_features: Tensor | None) -> Tensor:
    return model(x, graph) if edge_features is None else model(x, graph, edge_features=edge_features)


class _ListedBothWays(Graph):
    """No edge needs its way back to be found."""

    def _listing(self) -> Listing:
        return Listing(self._listed, None, None, self._listed.shape[0])


class _OnEdges(nn.Module):
    """Repeated edges stay apart, which for sums and attention is the same as adding them up."""

    def __init__(self, model: nn.Module, directed: bool) -> None:
        super().__init__()
        self.model = model
        self.directed = directed

    def forward(self, x: Any, edge_index: Tensor, edge_weight: Tensor, edge_features: Tensor | None = None) -> Tensor:
        like = x[0] if isinstance(x, list) else x
        count = like.shape[-2]
        source, target = edge_index
        order = target.argsort()
        lengths = target.new_zeros(count + 1).scatter_add(0, target + 1, torch.ones_like(target))
        csr = lengths.cumsum(0), source[order].int(), torch.arange(count, dtype=torch.int32, device=like.device)
        pattern = Pattern(csr, (count, count), symmetric=not self.directed)
        matrix = SparseMatrix(pattern, edge_weight[order].to(like.dtype), symmetric=not self.directed)
        return _call(self.model, x, _ListedBothWays(matrix, order.argsort().int()), edge_features)
