"""What we call in libraries that are slow to import. Each name loads its library at its first call.

scikit-learn alone takes as long to load as torch, and a saved run predicts without it. SciPy loads its own packages
when they are first named: write `import scipy`, and then `scipy.linalg.eigh`. Its names here serve `from` imports.
`tests/cli/test_startup.py` holds each command to the libraries that it needs.
"""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import Any

from lapwave.kernels.clock import paused


@cache
def _load(place: str) -> Any:
    with paused():  # A time limit is not spent on imports.
        return resolve_name(place)


def _deferred(place: str) -> Callable[..., Any]:
    return lambda *arguments, **options: _load(place)(*arguments, **options)


breadth_first_order = _deferred("scipy.sparse.csgraph:breadth_first_order")
brentq = _deferred("scipy.optimize:brentq")
bdtrc = _deferred("scipy.special:bdtrc")
connected_components = _deferred("scipy.sparse.csgraph:connected_components")
dijkstra = _deferred("scipy.sparse.csgraph:dijkstra")
expit = _deferred("scipy.special:expit")
minimize = _deferred("scipy.optimize:minimize")
rankdata = _deferred("scipy.stats:rankdata")

ExtraTreesClassifier = _deferred("sklearn.ensemble:ExtraTreesClassifier")
ExtraTreesRegressor = _deferred("sklearn.ensemble:ExtraTreesRegressor")
HistGradientBoostingClassifier = _deferred("sklearn.ensemble:HistGradientBoostingClassifier")
HistGradientBoostingRegressor = _deferred("sklearn.ensemble:HistGradientBoostingRegressor")
NearestNeighbors = _deferred("sklearn.neighbors:NearestNeighbors")
PCA = _deferred("sklearn.decomposition:PCA")
normalize = _deferred("sklearn.preprocessing:normalize")
randomized_svd = _deferred("sklearn.utils.extmath:randomized_svd")

ClassifierTags = _deferred("sklearn.utils:ClassifierTags")
NotFittedError = _deferred("sklearn.exceptions:NotFittedError")
RegressorTags = _deferred("sklearn.utils:RegressorTags")
Tags = _deferred("sklearn.utils:Tags")
TargetTags = _deferred("sklearn.utils:TargetTags")
TransformerTags = _deferred("sklearn.utils:TransformerTags")
