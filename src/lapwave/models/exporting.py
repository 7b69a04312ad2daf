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
from lapwave.nn.features import as_dense
from lapwave.sparse import Pattern, SparseMatrix
from lapwave.sparse.pattern import inverse_permutation
from lapwave.storage.files import write_file


def export(model: nn.Module, x: Any, graph: Graph, path: str | PathLike[str], *, fixed_graph: bool = True) -> None:
    """Write `model(x, graph)`, as in evaluation, to a `.pt2` file for `torch.export.load` or to an `.onnx` file.

    With `fixed_graph` the file holds the graph, and its one input is `x`, dense. Without, its inputs are `x`,
    `edge_index` and `edge_weight`, of any size: see `Graph.to_tensors`. If this graph is undirected, those must list
    each edge in both directions.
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
    x = as_dense(x, next(model.parameters(), torch.empty(0)).dtype).detach()
    # This checks the input, and leaves the graph with the operators that the file is to hold.
    model(x, graph)
    if fixed_graph:
        names, program = ["x"], torch.export.export(_OnGraph(model, graph), (x,))
    else:
        names, free = ["x", "edge_index", "edge_weight"], torch.export.Dim.DYNAMIC
        sizes = {x.dim() - 2: free}, {1: free}, {0: free}
        inputs = x, *graph.to_tensors()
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
    converted = torch.onnx.export(program, input_names=names, output_names=["output"], verbose=False)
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

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x, self.graph)


class _OnEdges(nn.Module):
    """Repeated edges stay apart, which for sums and attention is the same as adding them up."""

    def __init__(self, model: nn.Module, directed: bool) -> None:
        super().__init__()
        self.model = model
        self.directed = directed

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor) -> Tensor:
        count, (source, target) = x.shape[-2], edge_index
        order = target.argsort()
        lengths = target.new_zeros(count + 1).scatter_add(0, target + 1, torch.ones_like(target))
        csr = lengths.cumsum(0), source[order].int(), torch.arange(count, dtype=torch.int32, device=x.device)
        pattern = Pattern(csr, (count, count), symmetric=not self.directed)
        matrix = SparseMatrix(pattern, edge_weight[order].to(x.dtype), symmetric=not self.directed)
        return self.model(x, Graph(matrix, inverse_permutation(order).int()))
