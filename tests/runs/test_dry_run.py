import re
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
import tiny
from transformers import LlamaConfig
from typer.testing import CliRunner

import caseback
from caseback.cli.main import app
from caseback.inputs.plans import read_plan
from caseback.network import memory
from caseback.network.source import Source
from caseback.planning import catalogue
from caseback.planning.example import example_plan
from caseback.planning.registering import register
from caseback.runs import estimate, models
from caseback.runs.dry_run import dry_run
from caseback.runs.footprint import Architecture, costs, crowding
from caseback.store.setup import Shape
from caseback.studies.previews import shared_tokens, too_few

FORMAT = {"line": "{start} {wording} {result}", "wordings": {"0": ["is"]}}


@pytest.fixture(scope="module")
def weightless(tmp_path_factory, model_folder):
    folder = tmp_path_factory.mktemp("weightless") / "model"
    return shutil.copytree(model_folder, folder, ignore=shutil.ignore_patterns("*.safetensors"))


def warnings(tried):
    of_items = [warning for sets in tried.items.values() for found in sets for warning in found.warnings]
    return " ".join(of_items + tried.warnings)


def test_every_study_is_planned_without_weights(weightless, model_folder):
    tried, model = dry_run(weightless, quick=True), caseback.load(model_folder)
    real = costs(
        catalogue.installed(), tried.plan, Shape(model.blocks, model.heads, model.network.unembedding_share)
    )
    assert tried.costs == pytest.approx(real, rel=0.02)
    assert tried.items["faces"][0].items[0] == ("Monday", (" Monday",))
    assert "Leak" not in warnings(tried) and "cannot be supported" not in warnings(tried)


def test_the_time_is_for_the_engine_that_the_model_will_get(weightless, tmp_path):
    def tokens(folder, **options):
        return dry_run(folder, "faces", quick=True, **options).costs["faces"]

    fast, batched, reference = (tokens(weightless, engine=name) for name in ("fast", "batched", "reference"))
    assert fast < batched < reference
    hybrid = tiny.save(tmp_path, "lfm2")
    assert tokens(hybrid) == tokens(hybrid, engine="batched") < tokens(hybrid, engine="reference")


def test_the_example_plan_has_no_leak_and_no_set_too_small(weightless):
    plan = tomllib.loads(re.sub(r"(?m)^# (?!files\.)", "", example_plan()))
    tried = dry_run(weightless, ["inside", "clocks"], plan=plan)
    shown = {found.name for sets in tried.items.values() for found in sets if found.items}
    assert {"compass, format 1", "it", "ranks", "spices", "heat"} <= shown
    assert not re.search("Leak|cannot be supported|refuse", warnings(tried))


def test_leaks_and_small_sets_are_warned_of(weightless, tmp_path):
    weekend = {"values": ["Friday", "Saturday", "Sunday"], "formats": [FORMAT | {"examples_from": "days"}]}
    (tmp_path / "f.csv").write_text(
        "template,subject,answer\n{} is in,Mexico City,Mexico\n{} is in,Rome,Italy"
    )
    plan = {"faces": {"cycles": {"weekend": weekend}}}
    said = warnings(dry_run(weightless, ["faces", "facts"], plan=plan, facts=tmp_path / "f.csv"))
    for warning in (
        "give away test items",
        "With 3 values",
        "holds the answer for Mexico",
        "Only 2 subjects",
    ):
        assert warning in said
    with pytest.raises(caseback.CasebackError, match="give away"):
        caseback.run(weightless, "faces", tmp_path / "run", plan=plan)
    assert not (tmp_path / "run").exists()


def test_the_least_sizes_and_shared_tokens():
    assert [bool(too_few(count, ring)) for count, ring in ((5, True), (6, True), (4, False), (5, False))] == [
        1,
        0,
        1,
        0,
    ]
    assert not shared_tokens([("1", (" ", "1")), ("2", (" ", "2"))])
    assert "1 (1, 12)" in shared_tokens([("1", ("1",)), ("12", ("1", "2")), ("3", ("3",))])[0]


def test_init_keeps_a_file_that_is_there(tmp_path):
    (tmp_path / "plan.toml").write_text("mine")
    assert CliRunner().invoke(app, ["init", str(tmp_path / "plan.toml")]).exit_code == 2
    assert (tmp_path / "plan.toml").read_text() == "mine"


def test_facts_that_no_study_would_read_are_refused(weightless, tmp_path):
    with pytest.raises(caseback.CasebackError, match="--study facts"):
        caseback.run(weightless, "lens", tmp_path / "run", facts="f.csv")


def test_a_folder_keeps_to_one_registration(model_folder, tmp_path):
    (plan := tmp_path / "plan.toml").write_text(
        'format = 3\nstudies = ["lens"]\nlens.settings.text_positions = 64'
    )
    register(plan)
    caseback.run(model_folder, out=tmp_path / "run", plan=plan, progress=False)
    with pytest.raises(caseback.CasebackError, match="holds lens under another registration"):
        caseback.run(model_folder, "facts", tmp_path / "run")


def shaped(folder, blocks, width, heads):
    sizes = {"num_hidden_layers": blocks, "num_attention_heads": heads, "num_key_value_heads": 8}
    LlamaConfig(hidden_size=width, intermediate_size=3 * width, vocab_size=150_000, **sizes).save_pretrained(
        folder
    )
    tiny.tokenizer().save_pretrained(folder)
    return folder


@pytest.mark.slow
def test_the_memory_counts_the_costliest_study_and_every_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda _: 10**12)
    monkeypatch.setattr(estimate, "_flops", lambda *_: 1e11)
    folder = shaped(tmp_path, 80, 8192, 64)
    lens, stream, circuit = (dry_run(folder, study).memory.process for study in ("lens", "stream", "circuit"))
    assert stream - lens == pytest.approx(81 * 8 * 8192**2, rel=0.1)  # a covariance for each depth
    assert circuit - lens > 95 * 40e6  # arrays of 40 million edges
    assert dry_run(folder, "lens", workers=2).memory.together > 1.9 * lens


@pytest.mark.slow
def test_a_run_is_in_bfloat16_if_float32_would_leave_no_room_for_its_pairs(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda _: 42 * 10**9)
    monkeypatch.setattr(estimate, "_flops", lambda *_: 1e11)
    folder, long = shaped(tmp_path, 36, 4096, 32), " on and" * 90
    pairs = [
        {"source": f"{n} May{long}", "target": f"{n} June{long}", "source_answer": "a", "target_answer": "b"}
        for n in range(4)
    ]
    plan = {"trace": {"tasks": {"long": {"pairs": pairs}}}}
    assert dry_run(folder, "circuit").dtype == "float32"
    assert dry_run(folder, "circuit", plan=plan).dtype == "bfloat16"

    def load(name, dtype, **_):
        raise LookupError(dtype)

    monkeypatch.setattr(models, "load", load)
    with (
        pytest.warns(caseback.FallbackWarning, match="circuit needs"),
        pytest.raises(LookupError, match="bfloat16"),
    ):
        caseback.run(folder, "circuit", tmp_path / "run", plan=plan, progress=False)


def test_an_adapter_s_base_takes_no_room_of_its_own(model_folder):
    studies, whole = catalogue.select("diff"), Architecture.of(Source(str(model_folder)))
    plan, free = catalogue.make_plan("diff"), int(1.5 * 4 * whole.empty.num_parameters())
    assert "bfloat16" in crowding(whole, studies, plan, free)
    assert crowding(replace(whole, is_adapter=True), studies, plan, free) is None


def test_the_demo_only_takes_settings_from_a_full_run():
    written = read_plan(Path(__file__).parents[2] / "demo.toml")
    demo = catalogue.make_plan(None, quick=True, plan=written)
    quick, full = (catalogue.make_plan(None, quick=is_quick).studies for is_quick in (True, False))
    assert demo.studies.keys() == quick.keys()
    for name, study in demo.studies.items():
        assert study.stimuli == quick[name].stimuli
        for id, claim in study.claims.items():
            assert claim.model_dump(exclude={"registered", "change"}) == (
                quick[name].claims[id].model_dump(exclude={"registered", "change"})
            )
        for key, value in study.settings.items():
            assert value in (quick[name].settings[key], full[name].settings[key])
