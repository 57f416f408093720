"""A user's sets, families and contrasts, from the plan file to the page."""

import pytest
import tiny

import caseback

PLAN = """
format = 1
studies = ["manifolds", "concepts", "steering"]

[manifolds.sets]
months = false
weekdays = false
letters = false
temperature = false
size = false
life_stages = false
trio = { shape = "ring", words = ["a", "b", "c"] }
marked = { shape = "line", words = ["</script><img src=x>", "{{ 7*7 }}", "<|endoftext|>", "=1+1", "巴黎"] }

[concepts.families.marked]
words = ["</script><img src=x>", "{{ 7*7 }}", "it's", "=1+1"]

[steering.contrasts]
sentiment = false

[steering.contrasts.marked]
positive = ["</script><img src=x>", "It is Tokyo", "It is Madrid", "It is Paris"]
negative = ["{{ 7*7 }}", "It is Friday", "It is May", "It is June"]
positive_words = ["France"]
negative_words = ["day"]
prompts = ["</script><img src=x> is", "The past tense of", "Today it is"]
"""


@pytest.mark.slow
def test_own_entries_are_judged_and_stay_text(tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN, encoding="utf-8")
    run = caseback.run(
        tiny.model("gpt2"), out=tmp_path / "run", plan=tmp_path / "plan.toml", quick=True, progress=False
    )
    found = {finding.id: finding for finding in run.findings}
    assert not run.failed
    assert {id: finding.n for id, finding in found.items()} == {
        "manifolds.trio": 3,
        "manifolds.marked": 5,
        "manifolds.numbers": 10,  # carriers
        "concepts.readable": 184,
        "concepts.portable": 60,
        "steering.marked": 3,
    }
    assert found["manifolds.trio"].verdict == "untestable"
    page = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert "{{ 7*7 }}" in page
    assert "<img src=x>" not in page
