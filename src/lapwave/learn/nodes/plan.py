"""The networks that the search tries."""

from dataclasses import replace

from lapwave.learn.nodes.fitting import Candidate, Problem
from lapwave.learn.recipes import RECIPES


def ladders(problem: Problem) -> list[list[Candidate]]:
    sage = replace(RECIPES["sage"], epochs=100)
    return [
        [Candidate("gcn", "gcn", RECIPES["gcn"])],
        [Candidate("sage with labels", "sage", sage, ("features", "degree", "labels"), 5, True)],
    ]
