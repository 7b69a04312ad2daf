"""Graphs as inputs of `torch.export` and `make_fx`: taken apart into tensors, and put together again."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from lapwave.graph.graph import Graph
from lapwave.kernels.torch_internals import (
    SequenceKey,
    cannot_read_values,
    outside_dispatch_modes,
    register_pytree_node,
)
from lapwave.sparse import Pattern, SparseMatrix


def register_for_export(cls: type[Graph]) -> None:
    """Let `torch.export` and `make_fx` take a graph as an input, by its tensors. The graph's size stays symbolic."""

    def flatten(graph: Graph) -> tuple[list[Any], str | None]:
        """The context names the tables that follow the matrix's parts, if there are any."""
        if hasattr(graph, "_flat"):
            return graph._flat
        matrix = graph._incoming
        if cannot_read_values() and not torch.compiler.is_compiling():
            graph._start_afresh()
        # Some parts are made on demand, and `make_fx` asks for them before it is ready to record.
        with nullcontext() if torch.compiler.is_compiling() else outside_dispatch_modes():
            parts = [*matrix.pattern.csr, matrix.pattern.mirror, matrix.values, graph._listed, graph._given_degrees]
            tables = graph._tables()
        if matrix.factors is not None:
            parts.append(matrix.factors)
        names = [name for name, table in tables.items() if table is not None]
        return [*parts, *(tables[name] for name in names)], " ".join(names) or None

    def unflatten(parts: Any, context: str | None) -> Graph:
        offsets, columns, rows, mirror, values, listed, degrees, *others = parts = list(parts)
        if not isinstance(offsets, Tensor):  # torch also rebuilds inputs with other things in the tensors' places.
            graph = cls.__new__(cls)
            vars(graph)["_flat"] = parts, context
            return graph
        tables = {name: others.pop() for name in reversed((context or "").split())}
        shape = rows.shape[0], (rows if degrees is None else degrees).shape[0]
        pattern = Pattern((offsets, columns, rows), shape, mirror)
        factors = others[0] if others else None
        matrix = SparseMatrix(pattern, values, symmetric=mirror is not None, keeps=True, factors=factors)
        return cls._from_tables(matrix, listed, degrees, tables)

    def flatten_with_keys(graph: Graph) -> tuple[list[Any], str | None]:
        parts, context = flatten(graph)
        return [(SequenceKey(i), part) for i, part in enumerate(parts)], context

    name = f"lapwave.{cls.__name__}"
    register_pytree_node(cls, flatten, unflatten, serialized_type_name=name, flatten_with_keys_fn=flatten_with_keys)


register_for_export(Graph)
