"""The filters that are products of two factors."""

import math

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from lapwave.learn.optimizers import Adam
from lapwave.learn.recommendations.filters import INPUT_POWER, Factors, Normalized, Weighted, least_squares, power
from lapwave.learn.recommendations.interactions import Interactions
from lapwave.learn.training import train
from lapwave.sparse import SparseMatrix, sddmm, spmm

_RANKS = (8, 32, 96, 256)
_DIMENSIONS = 128
_RIDGE = 50.0
_ROUNDS = 12
_NEGATIVES = 256
_HIDDEN_SHARE = 0.5
_INVERSE_TEMPERATURE = 10.0
_LEARNING_RATE = 0.03


def low_rank(known: Interactions) -> Factors:
    """An ideal low-pass filter: the projection on P's leading eigenvectors, with a gain for each band of them."""
    rank = min(_RANKS[-1], max(min(known.matrix.shape) // 2, 1))
    eigenvalues, right = Normalized(known, 0.25, 0.5).eigenpairs(rank, steps=4)
    cuts = [cut for cut in _RANKS if cut < rank]
    return Factors(right * power(known.counts, INPUT_POWER)[:, None], right, cuts, eigenvalues)


def weighted_low_rank(known: Interactions) -> Weighted:
    """Alternating least squares. The sparser the links, the more each counts."""
    shape = known.matrix.shape
    rank = min(_DIMENSIONS, max(min(shape) // 2, 1))
    density = known.matrix.nnz / np.count_nonzero(known.sizes) / np.count_nonzero(known.counts)
    confidence = 3 + 0.3 / math.sqrt(density)
    ridge = min(_RIDGE, math.sqrt(known.matrix.nnz) / 5)
    links = SparseMatrix.from_matrix(known.matrix)
    generator = torch.Generator().manual_seed(0)
    users, items = (0.1 * torch.randn(size, rank, generator=generator, dtype=torch.float32) for size in shape)
    for _ in range(_ROUNDS):
        users = least_squares(links, items, spmm(links, items), users, confidence, ridge, 3)
        items = least_squares(links.T, users, spmm(links.T, users), items, confidence, ridge, 3)
    return Weighted(np.eye(rank, dtype=np.float32), items.numpy(), confidence=confidence, ridge=ridge)


def lightgcn(known: Interactions, epochs: int) -> Factors:
    """Three layers of LightGCN (He et al. 2020), trained by a sampled softmax over cosines (Wu et al. 2022).

    Only the items have embeddings E, so a user is a function of the history, and a new one needs no training. The
    layers then add up to V = E + NᵀN E for the items, and N V for the users.
    """
    matrix = Normalized(known, 0.5, 0.5).forward
    pattern = matrix.pattern
    embeddings = torch.nn.Embedding.from_pretrained(
        _LEARNING_RATE * torch.randn(len(known.counts), _DIMENSIONS, dtype=torch.float32), freeze=False
    )

    def items(links: SparseMatrix) -> Tensor:
        return embeddings.weight + spmm(links.transposed(), spmm(links, embeddings.weight))

    def loss(_: None) -> Tensor:
        # The links to be found are hidden, or each user's vector would hold the answers.
        is_hidden = torch.rand(pattern.num_entries) < _HIDDEN_SHARE
        links = matrix.with_values(matrix.values * ~is_hidden / (1 - _HIDDEN_SHARE))
        vectors = items(links)
        users = _INVERSE_TEMPERATURE * normalize(spmm(links, vectors))
        vectors = normalize(vectors)
        others = users @ vectors[torch.randint(len(vectors), (_NEGATIVES,))].T
        return (softplus(others.logsumexp(1)[pattern.rows] - sddmm(pattern, users, vectors)) * is_hidden).mean()

    train(embeddings, Adam(embeddings.parameters(), _LEARNING_RATE), [None], loss, None, epochs=epochs)
    vectors = items(matrix).detach()
    return Factors(vectors.numpy() * power(known.counts, -0.5)[:, None], normalize(vectors).numpy().copy())


def item_neighbors(known: Interactions, input_power: float, user_power: float, output_power: float) -> Factors:
    """The users that two items share, weighed by powers of the degrees. With −½, 0 and −½, that is their cosine."""
    shared = known.matrix.T * power(known.sizes, user_power / 2)
    return Factors(*(sp.csr_array(shared * power(known.counts, each)[:, None]) for each in (input_power, output_power)))


def popularity(known: Interactions, is_recent: bool = False) -> Factors:
    """The same order for every user."""
    shares = known.shares if is_recent else known.counts / known.matrix.nnz
    return Factors(np.ones((len(shares), 1), np.float32), shares.astype(np.float32)[:, None])


def like_items(known: Interactions) -> Factors:
    """The cosine of two items' features. It reaches items that nobody has taken."""
    return Factors(known.item_features, known.item_features)


def like_users(known: Interactions) -> Factors:
    """What users with the same features took."""
    features = known.user_features
    assert features is not None
    totals = abs(features[known.sizes > 0]).sum(axis=0)
    profiles = sp.csr_array(known.matrix.T @ features * power(totals, -1))
    return Factors(sp.eye_array(len(totals), dtype=np.float32, format="csr"), profiles, reads_features=True)
