"""Where each part of an explanation's graph is drawn: a column for each token, and a row for each node.

Heights are in pixels from the top. Columns are indices, which the chart spreads over the width that it gets.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from caseback import formats

ROW, LINE = 20, 16  # pixels
ANSWER_Y = 54
CONTEXTS = 4
_MOST_COLUMNS, _KEPT_TOKENS = 18, 11
_LONGEST_LABEL = 14
_STRONG, _FAINT = 0.25, 0.03  # of the strongest edge


def nats(value: float) -> str:
    """To two decimals."""
    return f"{round(float(value), 2) + 0.0:.2f}".replace("-", "−")


class Layout:
    """Of a graph from `caseback.methods.explanation_graph`."""

    def __init__(self, graph: xr.Dataset) -> None:
        self.graph, self.count, self.length = graph, graph.sizes["node"], graph.sizes["position"]
        self.labels = [formats.token(token) for token in graph.token.values]
        self.tokens_y = ANSWER_Y + ROW * (self.count + 1) + 44  # the top of their cells
        self.panel_y = self.tokens_y + 100

    @cached_property
    def column_of(self) -> np.ndarray:
        """[position]. In a long prompt, each run of tokens that matter little shares one column."""
        kept = np.full(self.length, self.length <= _MOST_COLUMNS)
        kept[[*self.graph["at"].values, -1]] = True
        weight = np.abs(self.graph.token_share.values)
        watched = np.nan_to_num(self.graph.looks.values).max(0) > 0.3
        others = [position for position in np.lexsort((-weight, ~watched)) if not kept[position]]
        kept[[weight.argmax(), *others[: max(_KEPT_TOKENS - kept.sum(), 3)]]] = True
        return np.concatenate([[0], np.cumsum(kept[1:] | kept[:-1])])

    @cached_property
    def tokens(self) -> pd.DataFrame:
        """A row for each column."""
        rows = []
        for column in range(self.column_of[-1] + 1):
            positions = np.flatnonzero(self.column_of == column)
            text, share = (
                "".join(self.labels[at] for at in positions),
                self.graph.token_share.values[positions],
            )
            label = "…" if len(positions) > 1 else _clipped(text, _LONGEST_LABEL)
            where = f"{positions[0]} to {positions[-1]}" if len(positions) > 1 else str(positions[0])
            rows.append((column, label, _clipped(text, 200), where, share.sum(), nats(share.sum())))
        return pd.DataFrame(rows, columns=["column", "label", "token", "position", "value", "share"])

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """In the graph's order. A node stands above all that it can read."""
        nodes = self.graph[["kind", "block", "number", "at", "share", "ablated"]].to_dataframe()
        nodes = nodes.reset_index(drop=True).rename(columns={"share": "value"})
        upward = nodes.sort_values(["block", "kind", "at", "number"]).index.argsort()
        numbers = nodes.block.astype(str) + "." + nodes.number.astype(str)
        return nodes.assign(
            rank=nodes.index,
            column=self.column_of[nodes["at"]],
            y=ANSWER_Y + 14 + ROW * (self.count - upward),
            name=nodes.kind + " " + numbers,
            short=numbers,
            token=[self.labels[at] for at in nodes["at"]],
            share=nodes.value.map(nats),
            ablated=nodes.ablated.map(nats),
            promotes=[" ".join(map(formats.token, tokens)).strip() for tokens in self.graph.promotes.values],
        )

    @cached_property
    def edges(self) -> pd.DataFrame:
        """The strong ones, and each node's two strongest in and its strongest out. The weakest come first."""
        from_tokens, from_nodes = np.split(self.graph.edges.values, [self.length], axis=1)
        by_column = from_tokens @ np.eye(len(self.tokens))[self.column_of]
        by_column[-1] = 0  # What passes through no node is left out.
        flows = np.hstack([by_column, from_nodes])
        size = np.abs(flows) / (np.abs(flows).max() or 1)
        is_chief = size >= np.sort(size, axis=1)[:, [-2]]
        is_chief[:, -self.count :] |= (size == size.max(0))[:, -self.count :]
        nodes = list(zip(self.nodes.column, self.nodes.y, self.nodes["rank"], strict=True))
        senders = [*((column, self.tokens_y, -1) for column in self.tokens.column), *nodes]
        receivers = [*nodes, (self.column_of[-1], ANSWER_Y + 10, -1)]
        rows = [
            (*senders[sender], *receivers[receiver], flows[receiver, sender], size[receiver, sender])
            for receiver, sender in np.argwhere((size >= _STRONG) | (is_chief & (size >= _FAINT)))
        ]
        columns = ["column0", "y0", "sender", "column1", "y1", "receiver", "value", "weight"]
        return pd.DataFrame(rows, columns=columns).sort_values("weight").assign(edge=range(len(rows)))

    @cached_property
    def looks(self) -> pd.DataFrame:
        """The weight that each head gives to each column."""
        weights = np.nan_to_num(self.graph.looks.values) @ np.eye(len(self.tokens))[self.column_of]
        rank, column = np.nonzero(weights > 0.01)
        return pd.DataFrame({"rank": rank, "column": column, "weight": weights[rank, column]})

    @cached_property
    def readings(self) -> pd.DataFrame:
        """For each stop of the slider, how much of the score is drawn."""
        score, rows = float(self.graph.score), []
        for count, carried in enumerate(self.graph.carried.values.tolist(), 1):
            subject = "This node carries" if count == 1 else f"These {count} nodes carry"
            left = score - carried
            if left * score < 0:
                rest = f"Left out: {nats(left)}, which works the other way."
            else:
                rest = f"Left out: {nats(left)}" + (f", or {left / score:.0%} of it." if score else ".")
            rows += [
                (count, 8, f"{subject} {nats(carried)} of the score’s {nats(score)} nats."),
                (count, 24, rest),
            ]
        return pd.DataFrame(rows, columns=["nodes", "y", "text"])

    @cached_property
    def panel(self) -> pd.DataFrame:
        """The lines that describe each node. A context is `before` its `peak`."""
        rows = [
            {"rank": rank, "y": self.panel_y + LINE * line, "text": "", "before": "", "peak": ""} | words
            for rank in range(self.count)
            for line, words in enumerate(self._described(rank))
        ]
        return pd.DataFrame(rows)

    def _described(self, rank: int) -> Iterator[dict[str, str]]:
        node, held = self.nodes.iloc[rank], self.graph.isel(node=rank)
        yield {"text": f"{node['name'].capitalize()}, at {node.token} (position {node['at']})"}
        change = f"{'gains' if held.ablated < 0 else 'loses'} {nats(abs(held.ablated.item()))}"
        yield {"text": f"Its share is {node.share}, and ablating it {change} nats."}
        if node.promotes:
            yield {"text": f"Promotes: {node.promotes}"}
        if np.isfinite(looks := held.looks.values).all():
            chief = [at for at in np.argsort(-looks)[:CONTEXTS] if looks[at] >= 0.01]
            yield {"text": "Looks, as the bars above the tokens show, at:"}
            yield from (
                {"before": f"{looks[at]:.0%} on position {at}", "peak": self.labels[at]} for at in chief
            )
        elif node.kind == "neuron" and "context" in held:
            yield {"text": f"Its activation is {nats(held.activation.item())}. In ordinary text it peaks at:"}
            for before, token, peak in zip(
                held.context.values, held.peak_token.values, held.peak.values, strict=True
            ):
                if token:
                    words = formats.printable(before.replace("\n", "↵"))
                    yield {"before": words, "peak": f"{formats.token(token)} ({nats(peak)})"}


def _clipped(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
