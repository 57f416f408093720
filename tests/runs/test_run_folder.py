import hashlib
import json

import numpy as np
import pytest
import tiny
import torch
import xarray as xr
from small_runs import CAPTURES, contents, digests, small_run

import caseback
from caseback.engine.settings import Tuning
from caseback.store import captures
from caseback.store.manifest import FORMAT

FIELDS = "id verdict registered evidence estimate interval null p n depth reason captures"


def test_the_folder_holds_what_the_format_says(finished):
    files = contents(finished.folder.path)
    manifest, findings = (json.loads(files[name]) for name in ("manifest.json", "findings.json"))
    assert (manifest["format"], findings["format"], set(manifest["captures"])) == (FORMAT, FORMAT, CAPTURES)
    for name, record in manifest["captures"].items():
        digest = hashlib.sha256(files[f"captures/{name}.safetensors"]).hexdigest()
        assert record["sha256"] == digest
        assert digest.encode() in files["report.html"]
    assert len(findings["findings"]) == 12  # nine kinds of placeholder, the sudden rise, and two faces
    assert all(set(FIELDS.split()) <= set(finding) for finding in findings["findings"])


def test_an_opened_run_gives_findings_captures_and_figures(finished):
    opened = caseback.open(finished.folder.path)
    assert opened.findings == finished.findings
    assert opened.capture("faces").state.sizes["depth"] == 5
    assert "Monday" in opened.figure("faces.days").to_json()
    with pytest.raises(caseback.CasebackError, match=r"no capture 'face'\. It has: lens, lens.twin, faces"):
        opened.capture("face")


def test_a_capture_comes_back_whole_and_its_bytes_repeat():
    dataset = xr.Dataset(
        {
            "strided": (("row", "column"), np.arange(6.0).reshape(3, 2).T),
            "text": ("row", ["NA", "巴黎\x00"]),
            "flag": ("row", [True, False]),
            "scalar": 7,
        },
        {"column": [3, 4, 5]},
    ).assign(text=("row", np.array(["NA", "巴黎\x00"], dtype=object)))
    assert captures.decode(captures.encode(dataset)).identical(dataset)
    assert len({captures.encode(dataset) for _ in range(10)}) == 1


def test_the_same_seed_gives_the_same_bytes(tmp_path, model_folder, finished):
    assert contents(small_run(model_folder, out=tmp_path).folder.path) == contents(finished.folder.path)


@pytest.fixture
def another_thread_count():
    before = torch.get_num_threads()
    torch.set_num_threads(1 if before > 1 else 2)
    yield
    torch.set_num_threads(before)


@pytest.mark.slow
def test_another_batch_size_and_thread_count_give_the_same_findings(tmp_path, finished, another_thread_count):
    model = caseback.load(tiny.network("llama"), tokenizer=tiny.tokenizer())
    model.engine.tuning = Tuning(batch_tokens=50)
    for got, wanted in zip(small_run(model, out=tmp_path).findings, finished.findings, strict=True):
        assert (got.verdict, got.estimate) == (wanted.verdict, pytest.approx(wanted.estimate, abs=1e-4))


def test_bos_is_recorded(tmp_path, finished):
    with_bos = small_run(tiny.network("llama"), out=tmp_path, tokenizer=tiny.tokenizer(), bos=True)
    assert (finished.manifest.model.bos, with_bos.manifest.model.bos) == ([], [0])
    assert digests(with_bos)["lens"] != digests(finished)["lens"]
