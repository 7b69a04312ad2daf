"""The suites. Each module here lists its `CELLS` and its `SIDES`, and is found by being here.

A module may also list `SWEEP`: cheap cells that look for weak spots.
"""

import importlib
import pkgutil

from benchmarks.cells import Cell, Side

_SUITES = [importlib.import_module(module.name) for module in pkgutil.iter_modules(__path__, f"{__name__}.")]
CELLS: list[Cell] = [cell for suite in _SUITES for cell in suite.CELLS]
SWEEP: list[Cell] = [cell for suite in _SUITES for cell in getattr(suite, "SWEEP", [])]
SIDES: list[Side] = [side for suite in _SUITES for side in suite.SIDES]
