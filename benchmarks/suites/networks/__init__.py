"""Graph networks against PyG and DGL. `modes.py` says what each mode times."""

from collections.abc import Callable

from benchmarks.cells import OURS, Cell, Side, grid

CORE = "gcn sage gat chebnet"
OTHERS = "sage-max sage-pool gatv2 gin gcnii appnp gprgnn sgc gcn-batch gcn-layer gcn-pair"
MODELS = f"{CORE} {OTHERS}"
MODES = "train no-dropout inference lone layer float64 one-thread new-graph four-layers four-own-layers"
# Those for which PyG's product takes a compressed matrix, and no vector for each edge.
_SUMMING = " ".join(task for task in MODELS.split() if task not in ("gat", "gatv2", "chebnet"))
KIPF = Cell("gcn", "200-epochs", "cora", 16)

CELLS = [
    *grid(f"{CORE} sage-max", "train no-dropout inference lone layer", "social", [128]),
    *grid("gcn", "train", "tolokers slashdot actors", [16, 67, 256]),
    *grid("gcn", "no-dropout", "tolokers slashdot", [16, 256]),
    *grid("gcn", "train", "sensor cora", [64]),
    *grid("sage sage-max gat chebnet", "train", "cora tolokers slashdot", [64]),
    *grid("gcn", "train", "social-10000 social-100000 social-1000000", [16]),
    *grid("gcn", "four-layers four-own-layers", "molecules-700 social-700", [64]),
    KIPF,
    *grid("gcn sage gat chebnet", "train", "social social-3700000", [128], "cuda"),
]
SWEEP = [
    *grid(CORE, "train", "social-100 social-1000 social-10000", [64]),
    *grid(CORE, "train", "mesh-10000 star-10000 dense-1000", [16]),
    *grid("sage gat", "train", "directed-10000", [64]),
    *grid("gcn", "train", "social-5000", [1, 4, 256, 1024]),
    *grid("gat", "train", "social-5000", [4, 256]),
    *grid(CORE, "no-dropout inference float64 one-thread new-graph", "social-5000", [64]),
    *grid("gcn", "new-graph", "social-100 social-1000 social-100000", [64]),
    *grid(OTHERS, "train", "social-5000", [64]),
]


def _on(models: str, devices: str = "cpu cuda", *, kipf: bool = False) -> Callable[[Cell], bool]:
    def supports(cell: Cell) -> bool:
        if cell.device not in devices.split():
            return False
        is_network = cell.task in models.split() and cell.mode in MODES.split()
        return is_network or (kipf and cell.name == KIPF.name)

    return supports


def _on_gpu(cell: Cell) -> bool:
    return cell.device == "cuda"


def _is_small(cell: Cell) -> bool:
    """On so small a graph overheads decide, and any setting may win. So it may when graphs keep changing."""
    size = cell.graph.partition("-")[2]
    return (
        cell.graph == "cora" or 0 < int(size or 0) <= 1000 or cell.graph.startswith("star") or cell.mode == "new-graph"
    )


def _on_gpu_or_small(cell: Cell) -> bool:
    return _on_gpu(cell) or _is_small(cell)


def _xsmm_helps(cell: Cell) -> bool:
    return cell.task not in ("gat", "gatv2")


def _compiling_may_win(cell: Cell) -> bool:
    """On the CPU it comes close only for GAT and ChebNet, and compiling costs too much to try every cell."""
    return _on_gpu(cell) or cell.name in ("gat/train/social/128", "chebnet/train/social/128")


_PYG = ("torch_geometric", f"{__name__}.with_pyg:build")
_DGL = ("dgl", f"{__name__}.with_dgl:build")

_DGL_SIDES = [
    Side("dgl", *_DGL, _on(MODELS, "cpu"), {}, _xsmm_helps),
    Side(
        "dgl-no-xsmm",
        *_DGL,
        _on(MODELS, "cpu"),
        {"libxsmm": False},
        lambda cell: _is_small(cell) or not _xsmm_helps(cell),
    ),
    Side("dgl-weighted", *_DGL, _on("gcn", "cpu"), {"weighted": True}, _is_small),
]
SIDES = [
    Side(OURS, OURS, f"{__name__}.with_lapwave:build", _on(MODELS, kipf=True)),
    *(side.in_dgl2() for side in _DGL_SIDES),
    *_DGL_SIDES,
    Side("pyg-csr32", *_PYG, _on(_SUMMING, kipf=True), {"csr": True, "int32": True}),
    Side("pyg-csr", *_PYG, _on(f"{_SUMMING} gat", kipf=True), {"csr": True}, _on_gpu_or_small),
    Side("pyg-edges", *_PYG, _on(MODELS, kipf=True), {}, _on_gpu_or_small),
    Side("pyg-compiled", *_PYG, _on(MODELS), {"compiled": True}, _compiling_may_win),
]
