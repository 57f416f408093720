"""A page, a comparison or an export can be sent to others."""

import json
import shutil

import pages
import pandas as pd
import pytest
import tiny
import xarray as xr
from families import VERY_SMALL

import caseback
from caseback.inputs.text import DEFAULT_TEXT
from caseback.report import privacy
from caseback.report.comparison import Comparison
from caseback.report.export import listing
from caseback.report.rows import rows_in
from caseback.store.prompts import prompt_variables
from caseback.studies import ordinary
from caseback.studies.study import Wording
from caseback.trials import Prompt

SECRETS = "Zoë", "Quillfeather", "diagnosis"
NOTES = "Zoë Quillfeather’s diagnosis: Zoë is ill, and Zoë knows. " * 100
STUDIES = ["lens", "stream", "copying", "steering"]
PLAN = {name: VERY_SMALL[name] for name in STUDIES if name in VERY_SMALL}


def told(text):
    return [word for word in SECRETS if word in text or json.dumps(word)[1:-1] in text]


@pytest.fixture(scope="module")
def model():
    network = tiny.network("llama", num_hidden_layers=3, max_position_embeddings=1024)
    network.config.name_or_path = "/home/quill/thesis/tiny"
    return caseback.load(network, tokenizer=tiny.tokenizer())


def run_on_notes(model, folder, studies):
    (text := folder / "notes.txt").write_text(NOTES, encoding="cp1252")
    with pytest.warns(caseback.FallbackWarning, match="Zoë"):
        return caseback.run(model, studies, folder / "run", quick=True, plan=PLAN, text=text, progress=False)


@pytest.fixture(scope="module")
def spelt_out(model, tmp_path_factory):
    """As earlier releases saved it, with each window's words in its capture."""
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(ordinary, "reads_users_text", lambda plan: False)
        return run_on_notes(model, tmp_path_factory.mktemp("notes"), STUDIES)


def test_the_page_lists_windows_by_number_and_still_quotes_other_prompts(spelt_out):
    assert not spelt_out.failed
    assert all(told(str(spelt_out.capture(study).window_text.values)) for study in STUDIES)
    page = spelt_out.page.read_text(encoding="utf-8")
    assert not told(page) and "quill" not in page and "window 1" in page
    assert not told((spelt_out.folder.path / "record.json").read_text(encoding="utf-8"))
    shown = {rows.name: rows.frame.text.tolist() for rows in spelt_out.parts().rows}
    assert shown["lens.prompt.rows"] == spelt_out.capture("lens").prompt_text.values.tolist()
    numbered = {name.split(".")[1] for name, texts in shown.items() if texts[0].endswith(" 1")}
    assert numbered == {"window", "reference"}
    assert caseback.verify(spelt_out)


def test_no_export_holds_the_text_or_its_token_ids(spelt_out, tmp_path):
    tables = [item.name for item in listing(spelt_out, ()) if item.formats == "csv"]
    assert {"stream.anchor.item.rows", "copying.specialists.item.rows"} < set(tables)
    for path in caseback.export(spelt_out, tmp_path, tables):
        text = path.read_text(encoding="utf-8")
        assert not told(text) and not any(word in text for word in ("quill", "window_ids", "reference_ids"))


def renamed(run, folder, name, **changes):
    copy = caseback.open(shutil.copytree(run.folder.path, folder))
    model = copy.manifest.model.model_copy(update={"name": name})
    copy.folder.save(copy.manifest.model_copy(update={"model": model, "published": None, **changes}))
    return caseback.open(folder)


@pytest.mark.parametrize(
    ("path", "labels"),
    [("/srv/quill/{}/final", ["a/final", "b/final"]), ("/home/quill{}/final", ["1. ~/final", "2. ~/final"])],
)
@pytest.mark.slow
def test_a_comparison_holds_neither_and_tells_folders_of_one_name_apart(spelt_out, tmp_path, path, labels):
    runs = [renamed(spelt_out, tmp_path / f"home_quill_{one}", path.format(one)) for one in "ab"]
    compared = Comparison(runs)
    assert list(compared.runs) == labels
    page = compared.write(tmp_path / "both.html").read_text(encoding="utf-8")
    assert not told(page) and "quill" not in page


def test_an_error_that_an_earlier_release_saved_is_rebuilt_without_them(spelt_out, tmp_path):
    failed = dict.fromkeys(STUDIES, f"The prompt {NOTES[:40]!r}… is not in '/srv/quill/a.txt'.")
    run = renamed(spelt_out, tmp_path / "run", "/srv/quill/tiny", failed=failed)
    page = run.report().read_text(encoding="utf-8")
    assert "The prompt '…'… is not in 'a.txt'." in pages.words(page, "lens")
    assert not told(page) and "quill" not in page and "<title>tiny ·" in page


def test_a_new_capture_numbers_a_user_s_windows_and_spells_out_the_built_in_ones(model, tmp_path, pair):
    assert run_on_notes(model, tmp_path, "lens").capture("lens").window_text.item(0) == "window 1"
    (windows,) = (rows for rows in pair[0].parts().rows if rows.dim == "window")
    assert DEFAULT_TEXT.read_text(encoding="utf-8").startswith(windows.frame.text[0])
    assert "window_ids" in windows.more


def test_a_study_that_does_not_say_which_prompts_are_quotable_has_none_quoted(spelt_out):
    plan, prompts = spelt_out.manifest.plan, [Prompt("Zoë is", (1, 2)), Prompt("a diagnosis", (3, 4))]
    beside = {"last": ("line", ["is", "diagnosis"]), "top": ("line", [2, 4]), "loss": ("line", [0.5, 1.5])}
    capture = xr.Dataset(prompt_variables(prompts, "line") | beside)
    (rows,) = rows_in("stream", privacy.shown_capture(plan.studies["stream"], capture, Wording()))
    assert rows.frame.join(rows.more).to_dict("list") == {"text": ["line 1", "line 2"], "loss": [0.5, 1.5]}
    table = pd.DataFrame({"text": ["a diagnosis"], "line_ids": ["3 4"]})
    shown = privacy.shown_table(table, privacy.stand_ins(plan, {"stream": capture}, "stream", Wording()))
    assert shown.to_dict("list") == {"text": ["line 2"]}
