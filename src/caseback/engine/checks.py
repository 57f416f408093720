"""Refusing a trial that a model cannot run as it is written, before any executor sees it."""

from caseback.engine.values import given_rows
from caseback.errors import CasebackError
from caseback.network import sites
from caseback.network.network import Network
from caseback.trials import Activation, Edit, LogProb, Output, Patch, Rotate, SetCoordinates, Top, Trial


def longest_sequence(trial: Trial) -> int:
    """In tokens, among the trial's own and its patches' sources."""
    return max([len(trial.ids), *(len(edit.source.ids) for edit in trial.edits if isinstance(edit, Patch))])


def checked(network: Network, trial: Trial) -> Trial:
    """`trial`, unless it names what the model or the prompt lacks."""
    if not isinstance(trial, Trial):
        raise CasebackError(f"A model runs trials, and {trial!r:.60} is not one. Give Trial(prompt, reads).")
    if not trial.prompt.ids or not trial.reads:
        raise CasebackError("A trial needs a prompt of at least one token, and at least one read.")
    if network.context and (length := longest_sequence(trial)) > network.context:
        raise CasebackError(
            f"The prompt {trial.prompt.text[:40]!r}… needs {length:,} tokens, and this model takes "
            f"at most {network.context:,}. Shorten it."
        )
    _check_tokens(network, trial.ids, "A prompt")
    for edit in trial.edits:
        _check_edit(network, trial, edit)
    for read in trial.reads:
        if isinstance(read, Output):
            _check_output(network, trial, read)
            continue
        network.columns(read.site)
        if isinstance(read, Activation) and not sites.KINDS[read.site.kind].editable:
            raise CasebackError(f"{read.site} holds attention weights. Read them with Pattern(block).")
    return trial


def _check_tokens(network: Network, ids: tuple[int, ...], owner: str) -> None:
    if not (ids and 0 <= min(ids) <= max(ids) < network.vocabulary):
        raise CasebackError(f"{owner} needs token ids from 0 to {network.vocabulary - 1}.")


def check_site(network: Network, edit: Edit) -> None:
    """Refuse an edit of a site that the model lacks, or that cannot be edited."""
    network.columns(edit.site)
    if not sites.KINDS[edit.site.kind].editable:
        raise CasebackError(
            f"{edit.site} can be read, and not edited. Edit one of {', '.join(sites.editable())}."
        )


def _check_edit(network: Network, trial: Trial, edit: Edit) -> None:
    check_site(network, edit)
    if not (count := len(trial.locate(edit.positions))):
        raise CasebackError(
            f"An edit at {edit.positions!r} reaches no position of {trial.prompt.text!r}, so it would change "
            "nothing. Choose other positions."
        )
    if isinstance(edit, Patch):
        _check_tokens(network, edit.source.ids, "A patch's source")
        return
    rows, width = given_rows(edit), network.width(edit.site)
    if isinstance(edit, SetCoordinates | Rotate):
        shape = (edit.plane if isinstance(edit, Rotate) else edit.subspace).basis.shape[:1]
    elif rows is not None:
        shape = rows.shape
    else:
        raise CasebackError(f"{type(edit).__name__} is not an edit that the engine can make.")
    if shape[-1] != width:
        raise CasebackError(f"An edit of shape {shape} does not fit {edit.site}, of width {width}.")
    if rows is not None and rows.ndim == 2 and len(rows) not in (1, count):
        raise CasebackError(f"An edit has {len(rows)} rows for {count} positions. Give one, or one for each.")


def _check_output(network: Network, trial: Trial, read: Output) -> None:
    if not (positions := len(trial.locate(read.positions))):
        raise CasebackError(f"{read.positions} selects no position of {trial.prompt.text!r}.")
    if isinstance(read, Top):
        if read.count > network.vocabulary:
            raise CasebackError(f"Top takes at most {network.vocabulary} tokens, not {read.count}.")
    elif read.tokens is not None:
        _check_tokens(network, tuple(read.tokens), "A read")
        if isinstance(read, LogProb) and positions not in (1, len(read.tokens)):
            raise CasebackError(f"LogProb has {len(read.tokens)} tokens for {positions} positions.")
