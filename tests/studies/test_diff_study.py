"""The command that compares a fine-tune with its base, on changes whose place and direction are known."""

import copy
import json
import re
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from fine_tunes import loaded, moved, taught, with_chat
from typer.testing import CliRunner

import caseback
from caseback.cli.main import app
from caseback.network.source import Source
from caseback.planning import catalogue
from caseback.store.setup import Setup
from caseback.studies.diff.design import scored_prompts

WORDS = tiny.WORDS.split()
DAYS = [f"{first} {second} day" for first, second in zip(WORDS[-19:], WORDS[1:], strict=False)]
OTHERS = [f"{first} {second} is" for first, second in zip(WORDS[-19:], WORDS[2:], strict=False)]
SMALL = {"diff": {"settings": {"windows": 8, "prompts": 16}}}
PLACE, DIRECTION = ("diff.sufficient", "diff.necessary"), ("diff.added", "diff.removed")


def compare(base, tuned, folder, **options):
    run = caseback.run(tuned, "diff", folder, base=base, quick=True, plan=SMALL, progress=False, **options)
    assert not run.failed
    return run


def verdicts(run, ids):
    return {run.finding(id).verdict for id in ids}


def command(*arguments):
    return CliRunner().invoke(app, ["diff", *map(str, arguments)])


def test_a_lora_in_one_block_is_found_there_with_its_prompts_at_the_top(tmp_path, monkeypatch):
    pytest.importorskip("peft")
    base = caseback.load(tiny.save(tmp_path / "base")).network.module
    taught(base, tiny.tokenizer().encode, DAYS, " Tokyo", OTHERS, block=2).save_pretrained(tmp_path / "lora")
    (prompts := tmp_path / "prompts.txt").write_text("\n".join(DAYS + OTHERS))
    (text := tmp_path / "text.txt").write_text("Zanzibar quokka marmalade. " * 20)
    loads, read = [], Source.weights
    monkeypatch.setattr(Source, "weights", lambda *given: loads.append(given) or read(*given))
    result = command(
        tmp_path / "lora", "--prompts", prompts, "--text", text, "--quick", "--out", tmp_path / "run"
    )
    assert result.exit_code == 0, result.output
    assert len(loads) == 1
    run = caseback.open(tmp_path / "run")
    found = run.capture("diff")
    assert verdicts(run, PLACE) == {"supported"}
    assert run.finding("diff.sufficient").details["parts"] == "block 2"
    np.testing.assert_allclose(
        found.dissected.sel(module=["attention 2", "MLP 2"]), [[0, 0], [1, 1]], atol=1e-3
    )
    lines = [int(place.split()[1]) for place in found.place.sortby(-found.kl).values]
    assert max(lines[: len(DAYS)]) == len(DAYS)
    assert all(said.startswith(" Tokyo") for said in found.tuned_says.values)

    # The page quotes five prompts, and no ordinary text.
    page = run.page.read_text(encoding="utf-8")
    held = page + (tmp_path / "run" / "record.json").read_text(encoding="utf-8")
    assert "What did the fine-tune change?" in page and page.count('<code class="shaded">') == 5
    assert not [secret for secret in (*DAYS, *OTHERS, "quokka", str(tmp_path)) if secret in held]
    assert not [name for name in found.variables if name.endswith(("_text", "_ids"))]

    caseback.export(tmp_path / "run", tmp_path / "way.safetensors", "diff.direction")
    way = caseback.load_direction(tmp_path / "way.safetensors", caseback.load(tmp_path / "base"))
    assert not way.sel(depth=2).any() and way.sel(depth=3).any()
    assert caseback.verify(tmp_path / "run")


def test_small_noise_has_no_place_and_no_direction(tmp_path):
    base = tiny.network("llama")
    # In one block, even noise would pass the tests, but for their gate.
    run = compare(loaded(base), loaded(moved(base, 0.003, "layers.1.")), tmp_path)
    assert verdicts(run, PLACE + DIRECTION) == {"untestable"}
    assert run.finding("diff.sufficient").estimate > 0.99
    assert "differ too little" in run.page.read_text(encoding="utf-8")
    assert run.finding("diff.harmless").verdict == "supported"


@pytest.mark.slow
def test_a_large_change_everywhere_has_no_place_and_no_direction(tmp_path):
    base = tiny.network("llama", num_hidden_layers=8)
    run = compare(loaded(base), loaded(moved(base, 0.04)), tmp_path)
    assert verdicts(run, PLACE + DIRECTION) <= {"refuted", "inconclusive"}


@pytest.mark.slow
def test_a_planted_direction_is_found(tmp_path):
    base = tiny.network("llama", mlp_bias=True)
    tuned, push = copy.deepcopy(base), 8 * torch.randn(32, generator=torch.Generator().manual_seed(0))
    tuned.model.layers[3].mlp.down_proj.bias.data += push
    run = compare(loaded(base), loaded(tuned), tmp_path)
    assert verdicts(run, DIRECTION) == {"supported"} and run.finding("diff.added").depth == 4


@pytest.mark.slow
def test_overconfidence_is_found_in_the_final_norm_and_has_a_cost(tmp_path):
    base = tiny.network("llama")
    tuned = copy.deepcopy(base)
    tuned.model.norm.weight.data *= 3
    run = compare(loaded(base), loaded(tuned), tmp_path)
    assert run.finding("diff.sufficient").details["parts"] == "the final norm"
    assert verdicts(run, PLACE) == {"supported"}
    assert verdicts(run, [*DIRECTION, "diff.harmless"]) == {"refuted"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::caseback.FallbackWarning")
@pytest.mark.parametrize("family", ["gpt2", "qwen3_5", "mamba2"])
def test_conversations_with_added_tokens_run_in_other_families(family, tmp_path):
    base = tiny.network(family)
    run = compare(loaded(base), caseback.load(*with_chat(moved(base, 0.3, ".1."))), tmp_path)
    assert verdicts(run, PLACE) == {"supported"}
    assert run.finding("diff.sufficient").details["parts"] == "block 1"


@pytest.mark.slow
def test_identical_weights_and_a_lone_prompt_are_said_to_be_so(tmp_path):
    folder = tiny.save(tmp_path / "model")
    run = compare(folder, folder, tmp_path / "same")
    assert "<b>The two models have identical weights" in run.page.read_text(encoding="utf-8")
    (prompts := tmp_path / "one.txt").write_text("It")
    run = compare(folder, tiny.save(tmp_path / "other", seed=1), tmp_path / "lone", prompts=prompts)
    assert "at least 4 prompts" in run.finding("diff.added").reason


def test_unlike_models_are_refused_before_any_weights_load(tmp_path, monkeypatch):
    monkeypatch.delattr(Source, "weights")
    base, deeper = tiny.save(tmp_path / "base"), tiny.save(tmp_path / "deeper", num_hidden_layers=5)
    for models, cause in (
        ([base, deeper], "differ in shape"),
        ([base], "Only an adapter"),
        ([base] * 3, "3 models"),
    ):
        result = command(*models, "--out", tmp_path / "run")
        assert result.exit_code == 2 and cause in " ".join(result.stderr.split())
    assert not (tmp_path / "run").exists()


def test_replies_are_scored_with_their_ends_and_prompts_are_not(tmp_path):
    turns = [("user", "It is"), ("assistant", "May"), ("user", "Today"), ("assistant", "Monday")]
    rows = [
        {"messages": [{"role": role, "content": text} for role, text in turns]},
        {"prompt": "The capital is", "completion": " Paris now"},
        {"instruction": "It", "output": "now " * 40},
        {"instruction": "It", "output": "now " * 50},
        {"question": "Today " * 2000},
    ]
    (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    study = catalogue.find("diff")
    plan = catalogue.make_plan("diff", quick=True).studies["diff"]
    setup = Setup(
        plan.model_copy(update={"stimuli": plan.stimuli | study.files["prompts"].read(file).tables})
    )
    tokens = caseback.load(*with_chat(tiny.network("llama"))).tokens
    prompts, passed_over = scored_prompts(tokens, setup)
    following = {
        p.text: tokens.text([p.ids[at + 1] for at in positions if at + 1 < len(p.ids)])
        for p, positions, _ in prompts
    }
    assert following["line 1"] == "May<|endoftext|>Monday" and following["line 2"] == " Paris now"
    assert passed_over == 2 and max(len(one.positions) for one in prompts) == plan.settings["scored"]
    with pytest.raises(caseback.CasebackError, match="no chat template"):
        scored_prompts(tiny.model("llama").tokens, setup)


@pytest.mark.slow
def test_the_guide_runs_and_a_dry_run_lists_the_prompts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.save("base")
    for saved in with_chat(moved(tiny.network("llama"))):
        saved.save_pretrained("base-Instruct")
    guide = (Path(__file__).parents[2] / "docs" / "fine-tunes.md").read_text(encoding="utf-8")
    code = "".join(re.findall(r"^```python\n(.*?)^```", guide, re.MULTILINE | re.DOTALL))
    exec(code.replace("HuggingFaceTB/SmolLM2-135M", "base"), {})
    assert Path("tuning.safetensors").exists()
    result = CliRunner().invoke(
        app, ["run", "base-Instruct", "--base", "base", "--study", "diff", "--dry-run"]
    )
    assert result.exit_code == 0 and "↵|The|·capital|·of" in result.output
