"""A loaded, checked model: what every method and study is given."""

import copy
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import length_hint
from typing import cast

import torch
import xarray as xr

from caseback.engine import checks
from caseback.engine.dispatch import Engine
from caseback.engine.settings import Executor, Tuning
from caseback.engine.tuning import tuned
from caseback.errors import CasebackError, Fallbacks, UnsupportedError
from caseback.formats import counted
from caseback.model import reading
from caseback.model.gradient_checks import GradientChecks
from caseback.model.progress import Item, screen, tracked
from caseback.model.selfcheck import NEEDS, Check, check_lazily, fallbacks, proved, self_check
from caseback.network import activated, borrowing, untrained
from caseback.network.network import Network, placement
from caseback.network.tokens import Tokens
from caseback.network.types import CausalLM, Config
from caseback.sparse.features import Features
from caseback.trials import Edit, Positions, Prompt, Result, Trial
from caseback.trials.standing import run_under
from caseback.trials.trial import checked_edits

PROBE = "Nine ships left port at dawn, and two came home"
PROBE_TOKENS = 11
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Origin:
    """Where a model's weights came from."""

    name: str
    commit: str | None = None
    untrained_seed: int | None = None
    trust_remote_code: bool = False


class Model:
    """A checked model, made by `caseback.load`. Threads may share it: they take turns."""

    def __init__(self, module: CausalLM, tokens: Tokens, origin: Origin, engine: str = "fast") -> None:
        self.tokens, self.origin, self._wanted = tokens, origin, cast(Executor, engine)
        self.fallbacks = Fallbacks()  # each way in which this model is not run as was first chosen
        self.in_force: tuple[Edit, ...] = ()  # see `edited`
        probe = (tokens.start + tokens.encode(PROBE))[:PROBE_TOKENS]
        vocabulary = module.get_input_embeddings().weight.shape[0]
        if len(set(probe[len(tokens.start) :])) < 2:  # A toy's tokenizer may know none of its words.
            probe = (tokens.start + tuple(id % vocabulary for id in range(PROBE_TOKENS)))[:PROBE_TOKENS]
        if max(probe) >= vocabulary:
            raise CasebackError(
                "The tokenizer gives ids that the model lacks. Pass the model's own tokenizer."
            )
        self.network = Network(module, probe)
        self.engine = Engine(self.network, "reference", fallbacks=self.fallbacks)
        self._prove()

    def _prove(self) -> None:
        """Run the self-check, and choose the quickest executor that it proves."""
        _log.info("The weights are loaded. Running the self-check.")
        if self._wanted != "reference" and activated.is_in(self.network.module):
            self._wanted = "reference"
            self.fall_back(activated.COST)
        self.checks = self_check(self.network, self._wanted)
        candidates = list(NEEDS)[list(NEEDS).index(self._wanted) :]
        executor = next(candidate for candidate in candidates if proved(candidate, self.checks))
        self.engine.executor = executor
        self.later_checks: list[Check] = []  # of the parts that are proved when first used
        self.network.prove = partial(check_lazily, executor, self.later_checks)
        self._gradients = GradientChecks(self.network, self.later_checks, self.fallbacks)
        self.engine.tuning = tuned(self.network) if executor == "fast" else Tuning()
        for why in fallbacks(self.network, self.checks, self._wanted, executor):
            self.fall_back(why)
        self._make_up = self.network.make_up()

    @borrowing.borrowing
    def keep_up(self) -> None:
        """Find and prove the model's parts again if its owner has since moved, cast or replaced any."""
        if self.network.make_up() != self._make_up:
            self.network.survey()
            self._prove()

    def __repr__(self) -> str:
        made = f"{self.blocks} blocks, {self.engine.name} engine"
        edits = f", {counted(len(self.in_force), 'edit')} in force" if self.in_force else ""
        return f"<caseback.Model {self.origin.name!r}: {made}{edits}>"

    def edited(self, edits: Edit | Iterable[Edit]) -> "Model":
        """This model with `edits` in force in every method. It shares the weights, and this one is unchanged.

        They fall on each prompt as a trial's edits do, and come before a method's own. A method's patches
        copy from the edited model. One that cannot honour them, such as `attribute`, refuses the model.
        """
        self.keep_up()
        added = checked_edits(edits)
        self.tokens.check_sources(added)
        for edit in added:
            checks.check_site(self.network, edit)
        edited = copy.copy(self)
        edited.in_force = (*self.in_force, *added)
        return edited

    def unedited(self) -> "Model":
        """This model with no edit in force."""
        plain = copy.copy(self)
        plain.in_force = ()
        return plain if self.in_force else self

    def require_unedited(self, what: str, remedy: str) -> None:
        """Refuse to go on with edits in force, since `what` would pass over them."""
        if self.in_force:
            raise UnsupportedError(f"This model has edits in force, which {what} cannot honour. {remedy}")

    @property
    def gradients(self) -> GradientChecks:
        """The way to every run with gradients."""
        self.require_unedited("gradients and edges", "Use caseback.patch or ablate, or the plain model.")
        return self._gradients

    @property
    def blocks(self) -> int:
        """L. Depths run from 0 to L."""
        return self.network.depth

    @property
    def heads(self) -> int:
        """How many heads a block with attention has."""
        return self.network.units("head")

    def fall_back(self, why: str) -> None:
        """Warn of a fallback, and keep it for the receipt."""
        self.fallbacks.note(why)

    def prompt(self, text: object, spans: Mapping[str, tuple[int, int]] | None = None) -> Prompt:
        """A text, a list of token ids or a conversation, in tokens.

        `spans` names runs of a text's characters, each as (start, end). A conversation's spans are its turns:
        "turn 0" and so on; "system", "user" and "assistant", for the last of each; and "reply".
        """
        return self.tokens.prompt(text, spans)

    def run(self, trials: Iterable[Trial], total: int | None = None) -> Iterator[Result]:
        """Each trial's reads, lazily and in order. Keep trials on one prompt together: they share work.

        A long call shows its progress. If `trials` is a generator, give their `total` to see the time left.
        """
        if not isinstance(trials, Trial | Iterable):
            raise CasebackError(f"A model runs trials, not {trials!r:.60}. Give a list of Trial.")
        self.keep_up()
        trials = [trials] if isinstance(trials, Trial) else trials
        checked: Iterable[Trial] = map(self.tokens.checked, trials)
        if self.in_force:  # A fault is then named before the trial is rewritten.
            checked = map(partial(checks.checked, self.network), checked)
        results = run_under(self.engine.run, self.in_force, checked)
        return self._tracked(results, "trials", total or length_hint(trials), is_loop=False)

    def track(self, items: Iterable[Item], unit: str, total: int | None = None) -> Iterator[Item]:
        """`items`, for a `for` loop that shows its progress in `unit`. The runs in it show none."""
        return self._tracked(items, unit, total or length_hint(items), is_loop=True)

    def _tracked(self, items: Iterable[Item], unit: str, total: int, is_loop: bool) -> Iterator[Item]:
        is_shown = screen() is not None and not self.engine.is_reporting
        return tracked(items, unit, total or None, is_loop) if is_shown else iter(items)

    def states(
        self, prompts: reading.Prompts, site: str | Features = "state", positions: Positions = -1
    ) -> xr.DataArray:
        """[prompt, depth, width]: the last token's state. See `caseback.model.reading.states`."""
        return reading.states(self, prompts, site, positions)

    def score(
        self, prompts: reading.Prompts, answers: str | Sequence[str], verbatim: bool = False
    ) -> xr.DataArray:
        """[prompt]: the log-probability of each whole answer."""
        return reading.score(self, prompts, answers, verbatim)

    def twin_seed(self, seed: int) -> int:
        """A seed that is never the model's own, nor that of another small-seeded untrained model."""
        twin = seed + 1_000_003
        return twin + 1 if twin == self.origin.untrained_seed else twin

    def twin_maker(self, seed: int = 0, device: str | None = None) -> Callable[[], "Model"]:
        """Makes the same architecture and tokenizer, untrained. It keeps no hold on this model's weights."""
        origin = replace(self.origin, untrained_seed=self.twin_seed(seed))
        network = self.network
        where = network.dtype, device or placement(network.module)
        return partial(
            untrained_model, network.module.config, self.tokens, origin, *where, self.engine.executor
        )


def untrained_model(
    config: Config, tokens: Tokens, origin: Origin, dtype: torch.dtype, device: str, engine: str
) -> Model:
    """A checked model of `config`'s architecture, with weights drawn from the origin's seed."""
    assert origin.untrained_seed is not None
    module = untrained.untrained(config, origin.untrained_seed, dtype, device, origin.trust_remote_code)
    return Model(module, tokens, origin, engine)
