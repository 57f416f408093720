"""Proves, on a short prompt, each thing that discovery found and each shortcut that the engine takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from caseback.engine.dispatch import SLOW
from caseback.engine.settings import Executor
from caseback.errors import CasebackError, NotFiniteError, first_line
from caseback.model.proofs import ArrayComparison, Comparisons, Prover
from caseback.network import borrowing, hooks, sites
from caseback.network.network import Network
from caseback.network.tracing import tolerance

NOISE_MARGIN = 4  # Another order of arithmetic may differ by this many times the noise that was seen.
# Noise grows through a deep stack. A check within one block gains nothing from that, beyond this.
MOST_WITHIN_A_BLOCK = 0.02


@dataclass(frozen=True)
class Check:
    """One check's result. `error` and `allowed` are differences, relative to the largest value."""

    name: str
    statement: str
    passed: bool
    error: float | None
    detail: str | None = None
    allowed: float | None = None  # what rounding can explain, in this model and dtype


@borrowing.borrowing
def self_check(network: Network, wanted: Executor) -> list[Check]:
    """Run every check, and withdraw from `network` whatever fails. The caller's own hooks are left out."""
    hooks.set_aside(network.module.modules())
    prover, checks = Prover(network), []

    def passes(name: str, statement: str, compare: Callable[[], Comparisons], local: bool = False) -> bool:
        checks.append(judge(name, statement, compare, partial(allowance, prover, local)))
        return checks[-1].passed

    def require(name: str, statement: str, compare: Callable[[], Comparisons], remedy: str) -> None:
        if not passes(name, statement, compare):
            detail = f" ({checks[-1].detail})" if checks[-1].detail else ""
            raise CasebackError(f"The self-check could not show that {statement}{detail}. {remedy}")

    def withdraw(*parts: str) -> None:
        network.unproved |= dict.fromkeys(parts, f"the self-check could not show that {checks[-1].statement}")

    unreadable = "Caseback cannot read this architecture; use another model."
    require("hooks", "hooks leave the logits as they were", prover.hooks, unreadable)
    require("causal", "a late token leaves earlier ones alone", prover.causal, "Use a causal language model.")
    # Last in a block first, since a part is proved by the write that it makes.
    for proof in dict.fromkeys(
        kind.proof for kind in (sites.KINDS["state"], *reversed(sites.KINDS.values()))
    ):
        if proof.lazy:
            continue
        kinds = sites.proved_by(proof)
        compare = partial(getattr(prover, proof.method), *kinds)
        if proof.method == "carries":
            require(proof.name, proof.statement, compare, unreadable)
        elif not passes(proof.name, proof.statement, compare, local=True):
            withdraw(*kinds)
    if not passes("lens", "the lens at the last depth equals the output", prover.lens, local=True):
        withdraw("lens")
    if network.slices_unembedding:
        statement = "two rows of the unembedding give the same two logits"
        network.slices_unembedding = passes("two-rows", statement, prover.two_rows, local=True)
    passes("fast", "the fast engine equals the reference under edits", partial(prover.agrees, "fast"))
    passes(
        "leaks", "no trial changes with its neighbour in a fast batch", partial(prover.alone, "fast"), True
    )
    if wanted == "batched" or not proved("fast", checks):
        passes(
            "batched",
            "the batched engine equals the reference under edits",
            partial(prover.agrees, "batched"),
        )
        statement = "no trial changes with its neighbour among padded rows"
        passes("row-leaks", statement, partial(prover.alone, "batched"), local=True)
    if proved("batched", checks):
        # Each shortcut is switched on for its check, and stays on if that passes.
        network.resumes = True
        network.resumes = passes("prefixes", "rows can go on from the model's cache", prover.resumed)
        if network.has_linear_attention and network.device.type == "cpu":
            network.takes_chunk_size = True
            statement = "linear attention gives the same in smaller chunks"
            network.takes_chunk_size = passes("chunks", statement, prover.resumed)
    return checks


@borrowing.borrowing
def check_lazily(executor: Executor, checks: list[Check], network: Network, proof: sites.Proof) -> None:
    """Add to `checks` a lazy proof, and that `executor` edits its kinds rightly. A failure withdraws them."""
    hooks.set_aside(network.module.modules())
    prover, kinds = Prover(network), sites.proved_by(proof)
    compare = partial(getattr(prover, proof.method), *kinds)
    allow = partial(allowance, prover, True)
    check = judge(proof.name, proof.statement, compare, allow)
    checks.append(check)
    if check.passed and executor != "reference":
        statement = f"the {executor} engine equals the reference under edits of {', '.join(kinds)}"
        compare = partial(prover.edits_alike, executor, kinds)
        check = judge(f"{executor}-{proof.name}", statement, compare, allow)
        checks.append(check)
    if not check.passed:
        network.unproved |= dict.fromkeys(kinds, f"the self-check could not show that {check.statement}")


# What each executor rests on. Both read their outputs through the lens.
NEEDS: dict[Executor, tuple[str, ...]] = {
    "fast": ("lens", "fast", "leaks"),
    "batched": ("lens", "batched", "row-leaks"),
    "reference": (),
}


def proved(executor: Executor, checks: list[Check]) -> bool:
    """Whether every check that `executor` rests on was run, and passed."""
    return set(NEEDS[executor]) <= {check.name for check in checks if check.passed}


def fallbacks(network: Network, checks: list[Check], wanted: Executor, used: Executor) -> Iterator[str]:
    """For each thing that the self-check ruled out, why, and what that costs."""
    failed = {check.name: check for check in checks if not check.passed}
    for why in dict.fromkeys(network.unproved.values()):
        lost = [part for part, reason in network.unproved.items() if reason == why]
        parts = " or ".join(repr(part) for part in lost if part == "lens" or not sites.KINDS[part].rare)
        yield f"This model has no usable {parts}: {why}. Claims that need it are untestable."
    if "two-rows" in failed:
        yield f"The self-check could not show that {failed['two-rows'].statement}, so all rows are computed."
    if "prefixes" in failed:
        yield f"The self-check could not show that {failed['prefixes'].statement}, so rows share none."
    if "chunks" in failed:
        yield f"The self-check could not show that {failed['chunks'].statement}, so short rows are slower."
    if used != wanted:
        cause = next(failed[name] for name in NEEDS[wanted] if name in failed)
        slower = "the batched engine, which shares less work. Sweeps take several times as long."
        yield (
            f"The self-check could not show that {cause.statement}, so trials go to "
            f"{slower if used == 'batched' else SLOW}"
        )


def allowance(prover: Prover, local: bool, comparison: ArrayComparison) -> float:
    """The relative error that rounding can explain. A `local` one arises within one block."""
    least = tolerance(prover.network.dtype)
    if comparison.error <= least:  # Measuring the model's noise takes four passes.
        return least
    noise = NOISE_MARGIN * prover.noise(comparison.quantity)
    return max(least, min(noise, MOST_WITHIN_A_BLOCK) if local else noise)


def judge(
    name: str, statement: str, compare: Callable[[], Comparisons], allow: Callable[[ArrayComparison], float]
) -> Check:
    """The worst of `compare`'s comparisons, against what is allowed for it."""
    try:
        measured = [(comparison.error, allow(comparison)) for comparison in compare()]
    except NotFiniteError:
        raise
    except Exception as error:  # An unknown architecture may fail in any way, and each way is a "no".
        return Check(name, statement, False, None, first_line(error))
    errors, allowed = np.transpose(measured)
    worst = np.argmax(errors / allowed)
    shown = float(errors[worst]) if np.isfinite(errors[worst]) else None
    return Check(name, statement, bool(errors[worst] <= allowed[worst]), shown, allowed=float(allowed[worst]))
