"""Measuring and repairing signals on a graph."""

from lapwave.signal.cleaning.cleaners import denoise, denoise_with_details, fill, fill_with_details
from lapwave.signal.cleaning.geometry import Locations
from lapwave.signal.cleaning.results import Cleaned, Estimate
from lapwave.signal.homophily import Homophily, assortativity, homophily
from lapwave.signal.smoothness import (
    Smoothness,
    receptive_field,
    smoothing_limit,
    smoothing_rate,
    smoothness,
    smoothness_by_layer,
)

__all__ = [
    "Cleaned",
    "Estimate",
    "Homophily",
    "Locations",
    "Smoothness",
    "assortativity",
    "denoise",
    "denoise_with_details",
    "fill",
    "fill_with_details",
    "homophily",
    "receptive_field",
    "smoothing_limit",
    "smoothing_rate",
    "smoothness",
    "smoothness_by_layer",
]
