"""What a forecast predicts: at each lead, the change from the sensor's last reading."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from lapwave.data.metrics import Score
from lapwave.data.targets import Quantity


@dataclass(frozen=True)
class Changes(Quantity):
    """Truth is `(cases, horizon)`, with NaN for gaps. Skill is the share of the last value's squared error removed."""

    kind = "changes"
    horizon: Annotated[int, "horizon"] = 1

    @property
    def width(self) -> int:
        return self.horizon

    @property
    def metrics(self) -> list[str]:
        return ["skill"]

    def as_predictions(self, truth: np.ndarray) -> np.ndarray:
        return truth

    def scores(self, predictions: np.ndarray, truth: np.ndarray) -> dict[str, Score]:
        """Over all leads, and then as `rmse@1` and so on at each."""
        scores = {name: self.score(predictions, truth, name) for name in ("skill", "rmse", "mae")}
        for lead in range(self.horizon):
            scores[f"rmse@{lead + 1}"] = self.score(predictions[:, lead], truth[:, lead], "rmse")
        return scores

    def _score(self, metric: str, predictions: np.ndarray, truth: np.ndarray) -> Score:
        is_known = ~np.isnan(truth)
        changes = truth[is_known]
        errors = predictions[is_known] - changes
        if metric == "skill":
            return float(1 - errors @ errors / (changes @ changes)) if changes.any() else None
        if not len(errors):
            return None
        return float(np.sqrt(errors @ errors / len(errors)) if metric == "rmse" else abs(errors).mean())
