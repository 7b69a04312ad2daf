"""Profiles for a run that was saved without them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lapwave.data.encoders import Numbers, SparseNumbers
from lapwave.data.inputs import Inputs
from lapwave.data.profiles import Profile


def with_profiles(tables: Mapping[str, Any] | None, inputs: Inputs) -> Mapping[str, Any] | None:
    """A run's rules for reading tables. If it was saved without profiles, they are made from its encoders."""
    if tables is None or "profiles" in tables:
        return tables
    kinds = {"profiles": tables.get("columns") or {}, "graph_profiles": tables.get("graph_columns") or {}}
    profiles: dict[str, dict[str, Any]] = {field: {} for field in (*kinds, "value_profiles")}
    if tables.get("weight"):
        profiles["value_profiles"]["edges"] = Profile.from_spread(0, inputs.weight_unit).state()
    for step in inputs.steps:
        if isinstance(step.encoder, SparseNumbers) and tables.get("sparse_features"):
            profiles["value_profiles"]["features"] = Profile.from_spread(
                0, float(np.median(step.encoder.scale))
            ).state()
        if isinstance(step.encoder, Numbers) and step.columns:
            is_of_graphs = step.block == inputs.blocks - 1 and bool(kinds["graph_profiles"])
            field = "graph_profiles" if is_of_graphs else "profiles"
            for column, center, spread in zip(step.columns, step.encoder.center, step.encoder.scale, strict=True):
                if kinds[field].get(column) == "number":
                    profiles[field][column] = Profile.from_spread(center, spread).state()
    return {**tables, **profiles}
