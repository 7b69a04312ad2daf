"""The schema of runs that hold no outline of their own: those of lapwave 0.1 and 0.2. It never changes."""

from functools import partial
from typing import Any

from lapwave.storage.schemas import list_of, nullable

_TENSOR = {"$tensor": str}
_TEXT = nullable(str)

_TABLES_1 = {
    "directed": bool,
    "weight": _TEXT,
    "unknown_ids": {"error", "add", "drop"},
    "decimal": {".", ",", None},
    "date_order": {"day-first", "month-first", None},
    "id": _TEXT,
    "endpoints": nullable([str, str]),
    "columns": {str: str},
    "sparse_features": nullable(list_of(str)),
}
_TABLES_2 = _TABLES_1 | {
    "decimals": {str: str},
    "date_orders": {str: str},
    "graph_id": _TEXT,
    "graph_columns": nullable({str: str}),
}
_FILES = {
    "edges": str,
    "nodes": _TEXT,
    "features": _TEXT,
    "id": _TEXT,
    "endpoints": nullable([str, str]),
    "encodings": {str: str},
}
_SOURCE = {"files": nullable(_FILES), "dataset": _TEXT, "target": list_of(str), "target_type": _TEXT}

_ENCODERS = {
    "numbers": dict.fromkeys(["center", "scale", "flagged"], _TENSOR),
    "sparse_numbers": {"scale": _TENSOR},
    "terms": {"terms": list_of(str), "by_word": bool},
    "position": {"ids": list_of(str), "coordinates": _TENSOR},
}
_TARGETS: dict[str, dict[str, Any]] = {
    "classes": {"metric": str, "shares": list_of(float), "balance": float},
    "labels": {"metric": str, "names": list, "never_empty": bool, "threshold": float, "left_out": list_of(int)},
    "quantity": {"metric": str, "center": float, "scale": float},
}
_MEMORY = {
    "ids": list_of(str),
    **dict.fromkeys(["nodes", "truth", "witnesses"], _TENSOR),
    **dict.fromkeys(["coordinates", "center"], nullable(_TENSOR)),
}

# The arguments of networks. Those that are not here change the weights' shapes, or only the training.
_RESIDUAL = {False, True, "identity", "linear"}
_STACK = {"layers": int, "residual": _RESIDUAL, "norm": _TEXT, "jumping_knowledge": _TEXT}
_FILTER = {"layers": int, "degree": int}
_ARGUMENTS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(["gcn", "gin"], _STACK),
    **dict.fromkeys(["appnp", "gprgnn", "chebnet2", "bernnet"], _FILTER),
    "sage": _STACK | {"aggregator": str},
    "gat": _STACK | {"heads": int},
    "gatv2": _STACK | {"heads": int, "v2": bool},
    "chebnet": _STACK | {"degree": int},
    "gcnii": {"layers": int},
    "sgc": {"degree": int},
    "mlp": _STACK,
}


def earlier_schema(manifest: dict[str, Any]) -> dict[str, Any]:
    """The schema for this manifest's version and task. What it assumes and does not find raises an error too."""
    if "training" in manifest:
        return {"identity": dict, "training": dict}  # a checkpoint
    inputs = {"steps": list_of(_step, at_least=1), "blocks": int, "directed": bool, "weight_unit": float}
    common = {"task": str, "parameters": dict, "summary": dict, "inputs": inputs}
    if manifest["version"] == 1:
        classes = _names(manifest["networks"][0]["arguments"]["out_features"])
        return common | {"classes": classes, "networks": list_of(_network_1), "tables": nullable(_TABLES_1)}
    return common | {"tables": nullable(_TABLES_2), "source": nullable(_SOURCE)} | _task(manifest)


def _task(manifest: dict[str, Any]) -> dict[str, Any]:
    match manifest["task"]:
        case "node_classification" | "node_regression":
            networks = manifest["ensemble"]["networks"]
            each = [float] * len(networks)
            blend = {"weights": each, "temperatures": each, "smoothing": float, "spread": float, "temperature": float}
            ensemble = {"networks": list_of(_network, at_least=1), "blend": blend, "familiar_blend": nullable(blend)}
            is_searched = any(set(network["inputs"]) - {"features"} for network in networks)
            return {"target": _target, "ensemble": ensemble, "memory": _MEMORY if is_searched else nullable(_MEMORY)}
        case "graph_classification" | "graph_regression":
            network = partial(_network, readouts=list_of(str))
            return {"target": _target, "networks": list_of(network, at_least=1)}
        case "link_prediction":
            rarity = _TENSOR if manifest["inputs"]["blocks"] else nullable(_TENSOR)
            return {"network": _network, "ranker": {str: _TENSOR}, "rarity": rarity, "bipartite": bool}
        case "node_embedding" if manifest["parameters"].get("method") == "spectral":
            return {"network": {None}}
        case "node_embedding":
            return {"network": {"arguments": {"layers": int}, "inputs": dict, "weights": {str: _TENSOR}}}
    return {}


def _step(step: dict[str, Any]) -> dict[str, Any]:
    kind = step["encoder"]["kind"]
    block = {None} if kind == "position" else int
    return {"encoder": _ENCODERS[kind], "block": block, "columns": [str] if kind == "terms" else nullable(list_of(str))}


def _target(target: dict[str, Any]) -> dict[str, Any]:
    schema = _TARGETS[target["kind"]]
    return schema | {"names": _names(len(target["shares"]))} if target["kind"] == "classes" else schema


def _names(count: int) -> Any:
    """This many names of classes, all of one type."""
    return lambda names: [type(names[-1]) if isinstance(names[-1], str | bool) else float] * count


def _network_1(network: dict[str, Any]) -> dict[str, Any]:
    arguments = {name: int for name in ("layers", "degree") if name in _ARGUMENTS[network["model"]]}
    return {"arguments": arguments, "weights": {str: _TENSOR}}


def _network(network: dict[str, Any], **more: Any) -> dict[str, Any]:
    arguments = _ARGUMENTS[network["model"]] | more
    if network["model"] == "appnp" and "degree" in network["inputs"]:
        arguments["alpha"] = float  # as the search set it
    return {"arguments": arguments, "inputs": {str: int}, "weights": {str: _TENSOR}}
