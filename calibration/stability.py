"""`python -m calibration.stability --out DIR` counts verdicts that flip with the seed or with the wording.

Each model runs with the built-in stimuli under three seeds, and then with each plan in `wordings/`, which
holds a second set. Run the same command to finish an interrupted measurement.
"""

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import caseback
from caseback.claims.findings import Finding, Verdict
from caseback.claims.plan import Plan, StudyPlan
from caseback.formats import short_name
from caseback.inputs.plans import read_plan
from caseback.planning import catalogue
from caseback.store.folder import Folder

MODELS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"]
SUITES = ["inside", "clocks"]
SEEDS = (0, 1, 2)
WORDINGS = Path(__file__).with_name("wordings")


@dataclass(frozen=True)
class Variant:
    """One run of a model. `name` is its folder's, and `wording` a plan that replaces stimuli."""

    name: str
    studies: list[str]
    seed: int = SEEDS[0]
    wording: Path | None = None

    def plan(self, quick: bool) -> Plan:
        """What the run would be asked to do."""
        return catalogue.make_plan(self.studies, quick=quick, seed=self.seed, plan=read_plan(self.wording))


@dataclass(frozen=True)
class Tally:
    """Claims by how their verdicts differ between runs. Each is given with its verdicts."""

    compared: int  # claims that at least two of the runs could test
    decided: int  # claims that at least two supported or refuted, and so could have flipped
    flipped: dict[str, list[Verdict]]  # supported in one run and refuted in another
    changed: dict[str, list[Verdict]]  # any other difference


def variants(studies: list[str]) -> Iterator[Variant]:
    """A run for each seed, and one for each second wording, of just the studies whose inputs it changes."""
    yield from (Variant(f"seed-{seed}", studies, seed) for seed in SEEDS)
    usual = catalogue.make_plan(studies).studies
    for path in sorted(WORDINGS.glob("*.toml")):
        reworded = catalogue.make_plan(studies, plan=read_plan(path)).studies
        if changed := [name for name in usual if _inputs(reworded[name]) != _inputs(usual[name])]:
            yield Variant(f"wording-{path.stem}", changed, wording=path)


def findings_of(model: str, runs: Sequence[Variant], out: Path, quick: bool) -> dict[str, list[Finding]]:
    """By variant. The model is loaded once, and only if some run is unfinished."""
    loaded, found = cache(partial(caseback.load, model)), {}
    for variant in runs:
        folder = out / short_name(model).strip("/").replace("/", "-") / variant.name
        if not _finished(folder, variant.plan(quick)):
            print(f"{model}, {variant.name}", file=sys.stderr)
            caseback.run(
                loaded(), variant.studies, folder, quick=quick, seed=variant.seed, plan=variant.wording
            )
        run = caseback.open(folder)
        if run.failed:
            sys.exit(f"Studies failed in {folder}, so its verdicts cannot be counted: {run.failed}")
        # The others were run only because these need them.
        wanted = catalogue.select(variant.studies) if variant.wording is None else variant.studies
        found[variant.name] = [finding for finding in run.findings if finding.study in wanted]
    return found


def tally(runs: Sequence[Sequence[Finding]]) -> Tally:
    """Compares the verdicts of each claim across `runs`."""
    verdicts: dict[str, list[Verdict]] = {}
    for findings in runs:
        for finding in findings:
            verdicts.setdefault(finding.id, []).append(finding.verdict)
    differing = {id: given for id, given in verdicts.items() if len(set(given)) > 1}
    flipped = {id: given for id, given in differing.items() if {"supported", "refuted"} <= set(given)}
    return Tally(
        compared=sum(len(given) - given.count("untestable") > 1 for given in verdicts.values()),
        decided=sum(given.count("supported") + given.count("refuted") > 1 for given in verdicts.values()),
        flipped=flipped,
        changed={id: given for id, given in differing.items() if id not in flipped},
    )


def summary(model: str, found: Mapping[str, list[Finding]]) -> Iterator[str]:
    """Lines that compare the seeds with one another, and the second wordings with the first seed."""
    seeded = [found[f"seed-{seed}"] for seed in SEEDS]
    reworded = [
        finding for name, of_run in found.items() if name.startswith("wording-") for finding in of_run
    ]
    for what, runs in (("seeds", seeded), ("wordings", [seeded[0], reworded])):
        counts = tally(runs)
        yield (
            f"{model}, {len(runs)} {what}: {len(counts.flipped)} flipped between supported and refuted, of "
            f"{counts.decided} claims decided twice or more ({counts.compared} tested twice or more); "
            f"{len(counts.changed)} changed in another way."
        )
        for kind, claims in (("flipped", counts.flipped), ("changed", counts.changed)):
            yield from (f"  {kind} {id}: {', '.join(verdicts)}" for id, verdicts in claims.items())


def main(arguments: Sequence[str] | None = None) -> None:
    """Run whatever is missing from the folder, and print the counts."""
    parser = argparse.ArgumentParser(prog="python -m calibration.stability", description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, metavar="MODEL")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--quick", action="store_true", help="fewer items, so fewer claims are decided")
    parser.add_argument("--study", action="append", help="a study or suite; by default, both suites")
    asked = parser.parse_args(arguments)
    try:
        runs = list(variants(asked.study or SUITES))
        for model in asked.models:
            print(*summary(model, findings_of(model, runs, asked.out, asked.quick)), sep="\n", flush=True)
    except caseback.CasebackError as error:
        sys.exit(str(error))


def _inputs(plan: StudyPlan) -> tuple[object, ...]:
    return plan.stimuli, plan.settings, plan.text


def _finished(folder: Path, plan: Plan) -> bool:
    """Whether the folder holds the findings of this very plan. Delete it after changing a study's code."""
    earlier = Folder(folder).earlier_run()
    if earlier is None or earlier.published is None or earlier.failed:
        return False
    return all(earlier.plan.studies.get(name) == study for name, study in plan.studies.items())


if __name__ == "__main__":
    main()
