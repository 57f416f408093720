"""Every family agrees with the reference engine or says what it lacks. docs/models.md has the table."""

import families
import pytest
import tiny
import transformers

from caseback.network.attention import can_share_a_row


def documented(family):
    (row,) = (
        line for line in families.DOC.read_text(encoding="utf-8").splitlines() if f"| {family} |" in line
    )
    return row.strip("| ").split(" | ")[1:]


@pytest.mark.parametrize(
    "suites", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["engine", "suites"]
)
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_family(family, suites):
    model = families.taught(family) if suites else tiny.scrambled_model(family)
    *support, lacking = documented(family)
    if family == "falcon" and transformers.__version__.startswith("5.17."):
        support[0] = "batched"
    assert families.support(model) == support
    assert can_share_a_row(model.network.module) == (model.engine.name == "fast")  # as a dry run guesses
    assert model.engine.name == "reference" or families.parity_error(model) < 1e-4
    if suites:
        assert families.lacking(model) == lacking
