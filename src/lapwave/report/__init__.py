"""The HTML report of a run. A task's sections load on first use, so that predicting does not wait for Matplotlib."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
