"""Trees of nested clusters, for many tables at once. A call of scipy's for each is far slower."""

import numpy as np


def average_linkage(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The height at which each pair joins [table, item, item], and the clusters [table, join, item] so far.

    `distances` is [table, item, item]. A cluster is named by one of its items.
    """
    tables, count = np.arange(len(distances)), distances.shape[-1]
    between = np.where(np.eye(count, dtype=bool), np.inf, distances)
    heights, clusters = np.zeros_like(distances), [np.tile(np.arange(count), (len(tables), 1))]
    for _ in range(count - 1):
        kept, gone = np.divmod(between.reshape(len(tables), -1).argmin(1), count)
        left, right = (clusters[-1] == name[:, None] for name in (kept, gone))
        np.copyto(heights, between[tables, kept, gone, None, None], where=left[:, :, None] & right[:, None])
        share = left.sum(1, keepdims=True) / (left | right).sum(1, keepdims=True)
        joined = share * between[tables, kept] + (1 - share) * between[tables, gone]
        between[tables, kept] = between[tables, :, kept] = joined
        between[tables, gone] = between[tables, :, gone] = np.inf
        clusters.append(np.where(right, kept[:, None], clusters[-1]))
    return heights + heights.swapaxes(1, 2), np.stack(clusters[1:], axis=1)
