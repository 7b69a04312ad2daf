"""Linear maps H from a user's history x to a score for each item. Each is a weighted sum of a few *bands*.

With R the users' histories and D their degrees, the spectral ones are functions of P = NᵀN, where N = Dᵤ^-a R Dᵢ^-b.
Inputs are SciPy matrices with a row for each user, and outputs have a column for each, as `spmm` likes them.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from lapwave.data.features import Features
from lapwave.deferred import randomized_svd
from lapwave.learn.recommendations.interactions import Interactions
from lapwave.sparse import SparseMatrix, sddmm, spmm
from lapwave.spectral.polynomials import chebyshev, evaluate
from lapwave.storage.records import Record

# A history's items count by their popularity to this power.
INPUT_POWER = -0.3
BLOCK = 64
_POWER_STEPS = 40
_SOLVING_STEPS = 16
_SHOWN_EIGENVALUES = 16
_TINY = 1e-30
# Below this share of the largest eigenvalue, float32 would lose too many digits of an inverse.
_LEAST_RIDGE = 1e-4

Curve = tuple[np.ndarray, np.ndarray]


class Filter(Record, ABC):
    kind: ClassVar[str]
    # Whether the input is the user's features, and not the history.
    reads_features: bool = False

    @abstractmethod
    def apply(self, x: sp.csr_array, weights: Sequence[float], transposed: bool = False) -> Tensor:
        """(x H)ᵀ, or (x Hᵀ)ᵀ, for these weights of the bands."""

    def encoded(self, x: sp.csr_array) -> sp.csr_array:
        """What the other methods take in place of the histories."""
        return x

    def parts(self, x: sp.csr_array, column: Tensor) -> np.ndarray:
        """What each entry of one user's history adds to the score of an item, from that item's `column` of H."""
        return x.toarray()[0] * column.numpy()[:, 0]

    def bands(self, x: sp.csr_array) -> Iterator[Tensor]:
        """(x H)ᵀ for each band alone."""
        yield self.apply(x, [1.0])

    def response(self, weights: Sequence[float]) -> Curve | None:
        """Eigenvalues of P, as shares of the largest, and the gain at each; or None if H is no function of P."""
        return None


@dataclass(frozen=True)
class Normalized:
    """N = Dᵤ^-`user_power` R Dᵢ^-`item_power`, scaled so that its largest singular value is about 1."""

    known: Interactions
    user_power: float
    item_power: float

    @cached_property
    def array(self) -> sp.csr_array:
        entries = power(self.known.sizes, -self.user_power).repeat(self.known.sizes)
        entries *= power(self.known.counts, -self.item_power)[self.known.matrix.indices]
        matrix = self.known.with_entries(entries)
        vector = np.ones(matrix.shape[1], np.float32)
        for _ in range(_POWER_STEPS):
            vector = matrix.T @ (matrix @ (vector / np.linalg.norm(vector)))
        return self.known.with_entries(matrix.data / np.sqrt(np.linalg.norm(vector)))

    @cached_property
    def forward(self) -> SparseMatrix:
        return SparseMatrix.from_matrix(self.array)

    @cached_property
    def backward(self) -> SparseMatrix:
        return self.forward.T

    def eigenpairs(self, count: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """P's largest eigenvalues, from the top, and their `(items, count)` vectors, by steps of power iteration."""
        _, singular, vectors = randomized_svd(self.array, count, n_iter=steps, random_state=0)
        return singular**2, np.ascontiguousarray(vectors.T)


@dataclass(frozen=True)
class Spectral(Filter, ABC):
    """A function of P that is applied through N, and so needs the `links` of training."""

    links: Annotated[Any, "links"]
    user_power: Annotated[float, "user_power"]
    item_power: Annotated[float, "item_power"]

    @cached_property
    def normalized(self) -> Normalized:
        return Normalized(Interactions(self.links), self.user_power, self.item_power)


@dataclass(frozen=True)
class Polynomial(Spectral):
    """H = Dᵢ^-0.3 Σₖ cₖ Tₖ(2P − 1), for k from 1 to `degree`. T₀ would score only the items that a user has.

    Tₖ(2P − 1) is T₂ₖ of the bipartite graph's adjacency. Its recurrence is on the users' side and the items' by turns,
    so each step takes one product with N or Nᵀ, and P is never formed.
    """

    kind = "polynomial"
    degree: Annotated[int, "degree"]

    @classmethod
    def fit(cls, known: Interactions, user_power: float, item_power: float, degree: int) -> Self:
        return cls(known.matrix, user_power, item_power, degree)

    def bands(self, x: sp.csr_array) -> Iterator[Tensor]:
        matrix = self.normalized
        items = columns(x * self._into)
        users = spmm(matrix.forward, items)
        for k in range(self.degree):
            if k:
                users = spmm(matrix.forward, items, scale=2, addends=[(-1, users)])
            items = spmm(matrix.backward, users, scale=2, addends=[(-1, items)])
            yield items

    def apply(self, x: sp.csr_array, weights: Sequence[float], transposed: bool = False) -> Tensor:
        """Clenshaw's sum, which adds each term within a product's own pass."""
        matrix = self.normalized
        signal = columns(x if transposed else x * self._into)
        factor = weights[-1]
        items = signal
        carried: list[tuple[float, Tensor]] = []
        for k in range(self.degree - 1, -1, -1):
            users = spmm(matrix.forward, items, scale=2 * factor, addends=carried)
            own = [(weights[k - 1], signal)] if k else []
            items = spmm(matrix.backward, users, scale=2 if k else 1, addends=[(-factor, items), *own])
            carried = [(-1, users)]
            factor = 1.0
        return items.mul_(torch.from_numpy(self._into)[:, None]) if transposed else items

    def response(self, weights: Sequence[float]) -> Curve:
        """The leading eigenvalues lie far apart. Between them the series swings widely, and acts on nothing."""
        leading = self.normalized.eigenpairs(min(_SHOWN_EIGENVALUES, *self.links.shape), steps=10)[0][::-1]
        values = np.append(leading[0] * np.linspace(0, 1, 200, endpoint=False) ** 2, leading)
        gains = evaluate(chebyshev(self.degree, high=1.0), torch.from_numpy(values))[:, 1:].numpy() @ weights
        return values, gains - gains[0]

    @cached_property
    def _into(self) -> np.ndarray:
        return power(self.normalized.known.counts, INPUT_POWER)


@dataclass(frozen=True)
class Ease(Spectral):
    """EASE (Steck 2019): each item is regressed on the others, with the penalty `ridge` on P's scale.

    Off its diagonal, H is the response λ / (λ + ridge), with each column divided by 1 less its diagonal entry. The
    `inverse` is that of P + ridge or, if users are fewer than items, of NNᵀ + ridge, which gives the same H.
    """

    kind = "ease"
    ridge: Annotated[float, "ridge"]
    inverse: Annotated[np.ndarray, "inverse"]

    @classmethod
    def fit(cls, known: Interactions, user_power: float, item_power: float, strength: float) -> Self:
        """The ridge is `strength` times the mean eigenvalue, so that it grows with the data."""
        matrix = Normalized(known, user_power, item_power).array
        ridge = max(strength * float(np.square(matrix.data).sum()) / min(matrix.shape), _LEAST_RIDGE)
        short = sp.csr_array(matrix if matrix.shape[0] < matrix.shape[1] else matrix.T)
        product = SparseMatrix.from_matrix(short)
        gram = torch.empty(short.shape[0], short.shape[0], dtype=torch.float32)
        for block in blocks(len(gram)):
            gram[block] = spmm(product, columns(short[block])).T
        gram.diagonal().add_(ridge)
        gram = torch.linalg.cholesky(gram)
        inverse = torch.cholesky_inverse(gram).numpy()
        return cls(known.matrix, user_power, item_power, ridge, np.ascontiguousarray(inverse.T))

    def apply(self, x: sp.csr_array, weights: Sequence[float], transposed: bool = False) -> Tensor:
        before, after = reversed(self._scales) if transposed else self._scales
        x = sp.csr_array(x * before)
        if self._is_of_items:
            filtered = columns(x).sub_(torch.from_numpy(x @ self.inverse).T, alpha=self.ridge)
        else:
            filtered = spmm(self.normalized.backward, self._solved(x))
        return filtered.mul_(torch.from_numpy(after * np.float32(weights[0]))[:, None])

    def response(self, weights: Sequence[float]) -> Curve:
        values = np.linspace(0, 1, 200) ** 2
        return values, weights[0] * values / (values + self.ridge)

    @property
    def _is_of_items(self) -> bool:
        return len(self.inverse) == self.links.shape[1]

    def _solved(self, x: sp.csr_array) -> Tensor:
        return torch.from_numpy(self.inverse) @ spmm(self.normalized.forward, columns(x))

    @cached_property
    def _scales(self) -> tuple[np.ndarray, np.ndarray]:
        """The factors of H's rows, and of its columns."""
        into = power(self.normalized.known.counts, -self.item_power)
        if self._is_of_items:
            rest = self.ridge * self.inverse.diagonal()
        else:
            items = sp.csr_array(self.normalized.array.T)
            parts = (items[block] for block in blocks(len(into)))
            rest = 1 - np.concatenate([(part * (part @ self.inverse)).sum(axis=1) for part in parts])
        return into, (1 / (into * rest)).astype(np.float32)


@dataclass(frozen=True)
class Factors(Filter):
    """H = `left` `right`ᵀ, dense or sparse. The bands are the runs of their columns between the `cuts`.

    If the columns are eigenvectors of P, these are their `eigenvalues`.
    """

    kind = "factors"
    left: Annotated[Any, "left"]
    right: Annotated[Any, "right"]
    cuts: Annotated[Sequence[int], "cuts"] = ()
    eigenvalues: Annotated[np.ndarray | None, "eigenvalues"] = None
    reads_features: Annotated[bool, "reads_features"] = False

    def apply(self, x: sp.csr_array, weights: Sequence[float], transposed: bool = False) -> Tensor:
        first, second = (self.right, self._left) if transposed else (self.left, self._right)
        return second @ columns(x @ first).mul_(torch.from_numpy(self._gains(weights))[:, None])

    def bands(self, x: sp.csr_array) -> Iterator[Tensor]:
        coordinates = columns(x @ self.left)
        if not self.cuts:
            yield self._right @ coordinates
        else:
            for start, stop in pairwise(self._ends):
                yield torch.from_numpy(self.right[:, start:stop]) @ coordinates[start:stop]

    def response(self, weights: Sequence[float]) -> Curve | None:
        if self.eigenvalues is None:
            return None
        return np.append(self.eigenvalues, [self.eigenvalues[-1], 0]), np.append(self._gains(weights), [0, 0])

    @property
    def _ends(self) -> list[int]:
        return [0, *self.cuts, self.left.shape[1]]

    def _gains(self, weights: Sequence[float]) -> np.ndarray:
        return np.array(weights, np.float32).repeat(np.diff(self._ends))

    @cached_property
    def _left(self) -> Tensor | SparseMatrix:
        return _operand(self.left)

    @cached_property
    def _right(self) -> Tensor | SparseMatrix:
        return _operand(self.right)


@dataclass(frozen=True)
class Weighted(Factors):
    """Low rank, with a link weighing `confidence` times as much as its absence (Hu, Koren and Volinsky 2008).

    With V the items' vectors in `right`, a user's solves (VᵀCV + ridge) u = confidence Vᵀx, for the diagonal C of
    those weights. So a new user needs no training, and the score is still a sum over the history.
    """

    kind = "weighted"
    confidence: Annotated[float, "confidence"] = 1.0
    ridge: Annotated[float, "ridge"] = 1.0

    def encoded(self, x: sp.csr_array) -> sp.csr_array:
        return sp.csr_array(self._solved(x, torch.from_numpy(x @ self.right)))

    def parts(self, x: sp.csr_array, column: Tensor) -> np.ndarray:
        return x.toarray()[0] * (self.right @ self._solved(x, column.T.contiguous())[0])

    def _solved(self, x: sp.csr_array, targets: Tensor) -> np.ndarray:
        links = SparseMatrix.from_matrix(x)
        vectors = torch.from_numpy(self.right)
        users = least_squares(
            links, vectors, targets, torch.zeros_like(targets), self.confidence, self.ridge, _SOLVING_STEPS
        )
        # The scores of the other filters grow with the history.
        return users.numpy() * power(np.diff(x.indptr), 0.75)[:, None]


def least_squares(
    links: SparseMatrix, vectors: Tensor, targets: Tensor, start: Tensor, confidence: float, ridge: float, steps: int
) -> Tensor:
    """Conjugate gradients for (VᵀCV + ridge) u = confidence · target, for all rows of `links` at once."""
    gram = vectors.T @ vectors
    gram.diagonal().add_(ridge)

    def times(rows: Tensor) -> Tensor:
        products = links.with_values(sddmm(links.pattern, rows, vectors))
        return spmm(products, vectors, scale=confidence - 1, addends=[(1, rows @ gram)])

    found = start.clone()
    direction = residual = confidence * targets - times(found)
    size = residual.square().sum(1, keepdim=True)
    for _ in range(steps):
        change = times(direction)
        step = size / (direction * change).sum(1, keepdim=True).clamp(min=_TINY)
        found.addcmul_(step, direction)
        residual = residual.addcmul(step, change, value=-1)
        last = size
        size = residual.square().sum(1, keepdim=True)
        direction = residual.addcmul(size / last.clamp(min=_TINY), direction)
    return found


def filter_state(filter: Filter) -> dict[str, Any]:
    """The links are left out, since all filters of a model share them."""
    state = {key: value for key, value in filter.state().items() if key != "links"}
    return {"kind": filter.kind} | {
        key: sparse_state(each) if sp.issparse(each) else each for key, each in state.items()
    }


def filter_from_state(state: Mapping[str, Any], links: sp.csr_array) -> Filter:
    kind: type[Filter] = {each.kind: each for each in (Polynomial, Ease, Factors, Weighted)}[state["kind"]]
    parts = {key: sparse_from_state(each) if isinstance(each, Mapping) else each for key, each in state.items()}
    del parts["kind"]
    return kind.from_state(parts if issubclass(kind, Factors) else parts | {"links": links})


def sparse_state(matrix: sp.csr_array) -> dict[str, Any]:
    return {"values": matrix.data, "columns": matrix.indices, "offsets": matrix.indptr, "shape": list(matrix.shape)}


def sparse_from_state(state: Mapping[str, Any]) -> sp.csr_array:
    matrix = sp.csr_array((state["values"], state["columns"], state["offsets"]), tuple(state["shape"]), copy=True)
    matrix.check_format()
    return matrix


def power(degrees: np.ndarray, exponent: float) -> np.ndarray:
    return np.maximum(degrees, 1).astype(np.float32) ** np.float32(exponent)


def blocks(count: int) -> list[slice]:
    return [slice(start, min(start + BLOCK, count)) for start in range(0, count, BLOCK)]


def columns(rows: Features) -> Tensor:
    """The transpose, dense and in one piece."""
    dense = rows.T if isinstance(rows, np.ndarray) else rows.T.toarray(order="C")
    return torch.from_numpy(np.ascontiguousarray(dense, np.float32))


def _operand(factor: Features) -> Tensor | SparseMatrix:
    return torch.from_numpy(factor) if isinstance(factor, np.ndarray) else SparseMatrix.from_matrix(factor)
