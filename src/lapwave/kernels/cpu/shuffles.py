"""Operations across lanes: sums of a head's lanes, and a head's value repeated over them."""

from collections.abc import Sequence
from typing import Any

from lapwave.kernels.cpu.lanes import integers
from lapwave.kernels.cpu.numba_internals import cgutils, intrinsic, ir


def gather_lanes(builder: Any, vectors: Sequence[Any], lanes: Sequence[int | None], size: int) -> list[Any]:
    """Emit vectors of `size` that hold the given lanes of `vectors`, with 0 for None and as padding."""
    length = vectors[0].type.count
    zeros = ir.Constant(ir.VectorType(vectors[0].type.element, size), None)
    results = []
    for start in range(0, len(lanes), size):
        wanted, result = [*lanes[start : start + size], *[None] * size][:size], zeros
        for source in sorted({lane // length for lane in wanted if lane is not None}):
            places = [lane % length if lane is not None and lane // length == source else None for lane in wanted]
            moved = builder.shuffle_vector(vectors[source], vectors[source], integers([p or 0 for p in places]))
            blend = [i if place is None else size + i for i, place in enumerate(places)]
            result = builder.shuffle_vector(result, moved, integers(blend))
        results.append(result)
    return results


def sum_heads(builder: Any, vectors: Sequence[Any], heads: int, width: int) -> list[Any]:
    """Emit each head's sum by halving: one shuffle and one addition serve all heads in a register."""
    while width > 1:
        half = 1 << (width - 1).bit_length() - 1
        size = min(vectors[0].type.count, 1 << (heads * half - 1).bit_length())
        low = [h * width + i for h in range(heads) for i in range(half)]
        high = [h * width + i if i < width else None for h in range(heads) for i in range(half, 2 * half)]
        halves = zip(gather_lanes(builder, vectors, low, size), gather_lanes(builder, vectors, high, size), strict=True)
        vectors, width = [builder.fadd(a, b, flags=["contract"]) for a, b in halves], half
    return list(vectors)


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of all lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, values[0])
        return builder.extract_element(sum_heads(builder, vectors, 1, value.count)[0], cgutils.int32_t(0))

    return value.dtype(value), emit


@intrinsic
def fold(typing: Any, kind: Any, value: Any) -> Any:
    """Each head's sum of its share of a whole row, as lanes of `kind`: one for each head."""
    heads = kind.instance_type

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = sum_heads(builder, cgutils.unpack_tuple(builder, values[1]), heads.whole, value.whole // heads.whole)
        return cgutils.pack_array(builder, gather_lanes(builder, sums, range(heads.whole), heads.size))

    return heads(kind, value), emit


@intrinsic
def spread(typing: Any, kind: Any, per_head: Any) -> Any:
    """The adjoint of `fold`: each head's value over its share of a whole row of `kind`."""
    row = kind.instance_type
    width = row.whole // per_head.whole

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        owners = [min(lane // width, per_head.whole - 1) for lane in range(row.count)]
        return cgutils.pack_array(
            builder, gather_lanes(builder, cgutils.unpack_tuple(builder, values[1]), owners, row.size)
        )

    return row(kind, per_head), emit
