"""Short tours through items, for many tables of `distances` [table, item, item] at once."""

import numpy as np


def closed(distances: np.ndarray) -> np.ndarray:
    """[table, item]: the items in the order of a short round trip."""
    rows, count = np.arange(len(distances)), distances.shape[-1]
    tours, seen = np.zeros((len(rows), count), dtype=int), np.zeros((len(rows), count), dtype=bool)
    tours[:, 0] = distances.min((1,), where=~np.eye(count, dtype=bool), initial=np.inf).argmax(1)
    for step in range(1, count):
        seen[rows, tours[:, step - 1]] = True
        tours[:, step] = np.where(seen, np.inf, distances[rows, tours[:, step - 1]]).argmin(1)
    return _untangled(distances, tours)


def opened(distances: np.ndarray, rounds: np.ndarray) -> np.ndarray:
    """[table, item]: a short path, from the round trips `rounds`. It is a trip through a free extra stop."""
    count = distances.shape[-1]
    steps = distances[np.arange(len(rounds))[:, None], rounds, np.roll(rounds, 1, axis=1)]
    paths = np.pad(_from(rounds, steps.argmax(1)), ((0, 0), (1, 0)), constant_values=count)
    return _untangled(np.pad(distances, ((0, 0), (0, 1), (0, 1))), paths)[:, 1:]


def along_axis(distances: np.ndarray) -> np.ndarray:
    """[table, item]: the order along the first principal axis, of squared `distances`.

    On a straight line, noise swamps the short steps that a tour goes by, and leaves this order alone.
    """
    centre = np.eye(distances.shape[-1]) - 1 / distances.shape[-1]
    return np.linalg.eigh(centre @ distances @ centre)[1][..., 0].argsort(-1)


def arranged(tables: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """`tables` [table, item, item], with rows and columns in their `orders` [table, item]."""
    return tables[np.arange(len(tables))[:, None, None], orders[:, :, None], orders[:, None, :]]


def _from(tours: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.take_along_axis(tours, (np.arange(tours.shape[1]) + starts[:, None]) % tours.shape[1], axis=1)


def _untangled(distances: np.ndarray, tours: np.ndarray) -> np.ndarray:
    """2-opt: reverse the stretch that saves most, until none saves anything. The first stop stays put."""
    count = tours.shape[1]
    places, active = np.arange(count), np.arange(len(tours))
    allowed = places[:, None] + 1 < places
    while len(active):
        between = arranged(distances[active], tours[active])
        steps = between[:, places, (places + 1) % count]
        saved = steps[:, :, None] + steps[:, None, :] - between - np.roll(between, (-1, -1), axis=(1, 2))
        saved = (saved * allowed).reshape(len(active), -1)
        improves = saved.max(1) > 1e-9
        before, last = np.divmod(saved.argmax(1)[improves, None], count)
        active = active[improves]
        moved = np.where((before < places) & (places <= last), before + 1 + last - places, places)
        tours[active] = np.take_along_axis(tours[active], moved, axis=1)
    return tours
