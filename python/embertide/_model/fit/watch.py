"""Follows a metric from one evaluation to the next, for early stopping and plateaus."""

import math
from dataclasses import dataclass
from typing import Any

from .recipe import HIGHER_IS_BETTER, Recipe


@dataclass
class Watch:
    best: dict[str, Any] | None = None  # the scores, and their `step`
    since_best: int = 0  # evaluations
    since_drop: int = 0  # those of them since the rate last dropped
    rate: float = 1.0
    stopped: bool = False

    def judge(self, scores: dict[str, Any], step: int, recipe: Recipe) -> bool:
        """Returns whether these scores are the best so far."""
        name = recipe.monitor or next(each for each in ("auc", "logloss", "rmse") if each in scores)
        if math.isnan(scores.get(name, math.nan)):
            raise ValueError(f"the evaluation gives no {name} to monitor")
        sign = 1 if HIGHER_IS_BETTER[name] else -1
        if self.best is None or sign * scores[name] > sign * self.best[name]:
            self.best, self.since_best, self.since_drop = scores | {"step": step}, 0, 0
            return True
        self.since_best += 1
        self.since_drop += 1
        if recipe.plateau_factor and self.since_drop >= recipe.plateau_patience:
            self.rate *= recipe.plateau_factor
            self.since_drop = 0
        self.stopped = recipe.patience is not None and self.since_best >= recipe.patience
        return False
