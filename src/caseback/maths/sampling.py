"""Drawing a token from logits."""

import numpy as np
from scipy.special import softmax


def sampled(logits: np.ndarray, temperature: float, top_p: float, rng: np.random.Generator) -> int:
    """A draw from the likeliest of `logits` [token] that hold `top_p` of the probability at `temperature`.

    This is the Gumbel-max method. Given equal noise it picks the same token until the logits differ enough,
    so two texts with one seed part because of an edit, and not by chance.
    """
    scaled = (logits.astype(np.float64) - logits.max()) / temperature
    if top_p < 1:
        order = np.argsort(-scaled, kind="stable")
        probabilities = softmax(scaled[order])
        scaled[order[np.cumsum(probabilities) - probabilities >= top_p]] = -np.inf
    return int(np.argmax(scaled + rng.gumbel(size=len(scaled))))
