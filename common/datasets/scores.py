"""A detection score scale on which thresholds mean the same for every detector."""

import numpy as np

CONFIDENT_SCORE = 0.5
"""The normalized score from which a detection is taken as an object."""
POSSIBLE_SCORE = 0.15
"""The normalized score from which a detection is not taken as background."""
MIN_SCORE = 0.03
"""Detections with a lower normalized score are discarded."""


def normalize_score(score: float, confident_score: float) -> float:
    """Map a detector's score piecewise linearly, so that its `confident_score` becomes CONFIDENT_SCORE."""
    return float(np.interp(score, (0, confident_score, 1), (0, CONFIDENT_SCORE, 1)))
