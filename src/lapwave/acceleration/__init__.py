"""Unchanged PyG models on our kernels. PyG is never imported: its layers' calls of torch are what is fused."""

from lapwave.acceleration.models import accelerate
from lapwave.acceleration.report import acceleration_report

__all__ = ["accelerate", "acceleration_report"]
