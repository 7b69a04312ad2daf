"""Messages of any form: written in plain torch on rows at the edges' ends, and run in generated kernels."""

from lapwave.messages.edges import Edges

__all__ = ["Edges"]
