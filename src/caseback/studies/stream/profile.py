"""The stream's profile through the stack: its curves, its regimes, and the course of the first token."""

from collections import Counter

import numpy as np
import pandas as pd
import xarray as xr

from caseback.studies.stream.tables import Anchor, OtherAnchors, Range, Regime, Sink

REGIMES = ("replace", "accumulate", "resolve", "edit")
MOST_OF_THE_NORM = 0.95  # of its square


def first_ratios(read: xr.Dataset) -> np.ndarray:
    """[window, depth]: the first token's norm over the median of the others'."""
    return read.first_norm.values / np.maximum(read.norm.values, np.finfo(np.float32).tiny)


def by_depth(read: xr.Dataset) -> pd.DataFrame:
    """Norms are medians over windows, and the lens's readings are means."""
    columns = {name: read[name].median("window") for name in ("norm", "first_norm")}
    columns |= {name: read[name].mean("window") for name in ("agreement", "entropy") if name in read}
    frame = xr.Dataset(
        columns | {name: read[name] for name in ("directions", "participation")}
    ).to_dataframe()
    return frame.assign(ratio=np.median(first_ratios(read), axis=0)).reset_index()


def by_block(read: xr.Dataset) -> pd.DataFrame:
    """`agreement` is of the state that leaves a block, and `entropy_change` is across the block."""
    names = [name for name in ("cosine", "growth", "attention_norm", "mlp_norm", "sink") if name in read]
    frame, depths = read[names].mean("window").to_dataframe().reset_index(), by_depth(read)
    frame["input_norm"] = depths.norm.to_numpy()[:-1]
    if "agreement" in read:
        frame["agreement"], frame["entropy_change"] = depths.agreement.to_numpy()[1:], np.diff(depths.entropy)
    return frame


def regimes(blocks: pd.DataFrame, replacing: np.ndarray, resolving: float) -> list[str]:
    """Each block's regime. Any of the four may be absent.

    Blocks *replace* for as long as they are `replacing` from the start, and *resolve* once agreement stays at
    `resolving` or more. The last *edits* if it turns more than every middle block and raises entropy.
    """
    names = np.full(len(blocks), "accumulate", dtype=object)
    read = "agreement" in blocks
    if read:
        names[np.logical_and.accumulate(blocks.agreement.to_numpy()[::-1] >= resolving)[::-1]] = "resolve"
    names[np.logical_and.accumulate(replacing)] = "replace"
    last = blocks.iloc[-1]
    if read and len(blocks) > 2 and last.cosine < blocks.cosine[1:-1].min() and last.entropy_change > 0:
        names[-1] = "edit"
    return names.tolist()


def by_regime(blocks: pd.DataFrame) -> list[Regime]:
    """Each regime that occurs in `blocks`, which has a column `regime`."""
    return [
        Regime(
            name=name,
            growth=members.growth.astype(float).prod() ** (1 / len(members)),
            block=_range(members.block),
            cosine=_range(members.cosine),
            agreement=_range(members.agreement) if "agreement" in members else None,
        )
        for name, members in blocks.groupby("regime", sort=False)
    ]


def anchor(
    read: xr.Dataset, depths: pd.DataFrame, blocks: pd.DataFrame, anchored: np.ndarray
) -> Anchor | None:
    """The course of the first token, if it is `anchored` [depth] anywhere after the embedding."""
    if not anchored[1:].any():
        return None
    norms = depths.first_norm.to_numpy()
    # The block that adds most to the norm, of those that leave the token anchored.
    writer = int(np.where(anchored[1:], np.diff(norms), -np.inf).argmax())
    span = np.flatnonzero(np.logical_and.accumulate(anchored[writer + 1 :])) + writer + 1
    squares = np.square(read.first_size.values[writer + 1], dtype=float)
    order = np.argsort(-squares, kind="stable")
    shares = squares[order] / squares.sum()
    count = int((np.cumsum(shares) < MOST_OF_THE_NORM).sum()) + 1
    sinks = blocks.sink.dropna() if "sink" in blocks else pd.Series(dtype=float)
    below, above = sinks[sinks.index <= writer], sinks[sinks.index > writer]
    return Anchor(
        writer=writer,
        norm=norms[writer + 1],
        others=depths.norm[writer + 1],
        coordinates=order[:count].tolist(),
        share=shares[:count].sum(),
        largest=dict(zip(order[:3].tolist(), shares[:3], strict=True)),
        carried=len(span) - 1,
        range=_range(depths.first_norm[span]),
        final=norms[-1],
        sink_before=Sink(below.index[-1], below.iloc[-1]) if len(below) else None,
        sink_after=Sink(above.index[0], above.iloc[0]) if len(above) else None,
        sink_range=_range(above) if len(above) else None,
    )


def other_anchors(read: xr.Dataset) -> OtherAnchors | None:
    """The anchors after the first token, if there are any."""
    counts = read.anchors.values.sum(0)
    if not counts.any():
        return None
    depth, tokens = int(counts.argmax()), Counter(filter(None, read.anchor_token.values.tolist()))
    commonest = [token for token, _ in tokens.most_common(3)]
    return OtherAnchors(depth, int(counts[depth]), float(read.longest_norm[:, depth].max()), commonest)


def _range(values: pd.Series) -> Range:
    return Range(float(values.min()), float(values.max()))
