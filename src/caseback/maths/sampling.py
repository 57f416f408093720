"""Drawing a token from logits."""

import numpy as np


def sampled(logits: np.ndarray, temperature: float, top_p: float, rng: np.random.Generator) -> int:
    """A draw from the likeliest of `logits` [token] that hold `top_p` of the probability at `temperature`.

    This is the Gumbel-max method. Given equal noise it picks the same token until the logits differ enough,
    so two texts with one seed part because of an edit, and not by chance.
    """
    scaled = (logits.astype(np.float64) - logits.max()) / temperature
    with np.errstate(divide="ignore"):  # These are the values of rng.gumbel, which is several times as slow.
        noisy = scaled - np.log(-np.log(1 - rng.random(len(scaled))))
    token = int(noisy.argmax())
    if top_p == 1:
        return token
    # Testing the winner spares sorting the vocabulary. Of equals, the earlier token counts as the likelier.
    weights, tokens = np.exp(scaled), np.arange(len(scaled))
    while True:
        likelier = (scaled > scaled[token]) | ((scaled == scaled[token]) & (tokens < token))
        if weights @ likelier < top_p * weights.sum():
            return token
        token = int(np.where(likelier, noisy, -np.inf).argmax())
