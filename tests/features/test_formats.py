"""Dictionaries give what their own libraries give, and damaged files are refused."""

import json
import shutil
from pathlib import Path

import dictionaries
import huggingface_hub
import numpy as np
import pytest
import tiny
import torch
from dictionaries import SAE_LENS, SPARSIFY, drawn
from safetensors.torch import load_file, save_file

import caseback
from caseback import CasebackError

CASES = [*SAE_LENS, *SPARSIFY]
INPUTS = 2 * drawn(7, dictionaries.WIDTH) + 0.5
# `summary` of what sae-lens 6.61.5 and eai-sparsify 1.3.3 give. The slow test checks it against them.
RECORDED = json.loads(Path(__file__).with_name("recorded.json").read_text())


def summary(activations, reconstruction):
    """Any one wrong value changes it."""
    return [float((values * drawn(*values.shape)).sum()) for values in (activations, reconstruction)]


def ours(folder):
    coder = caseback.load_features(folder, tiny.model("llama"), check=False).coder
    return (activations := coder.encoder(INPUTS)), coder.decode(activations, INPUTS)


@torch.no_grad()
def theirs(folder, case, again):
    """The library's activations and reconstruction. It also saves the dictionary `again`, in its own way."""
    if case in SAE_LENS:
        dictionary = pytest.importorskip("sae_lens").SAE.load_from_disk(folder)
        dictionary.save_model(again)
        return dictionary.encode(INPUTS), dictionary(INPUTS)
    dictionary = pytest.importorskip("sparsify").SparseCoder.load_from_disk(folder)
    dictionary.save_to_disk(again)
    made = dictionary(INPUTS)
    activations = torch.zeros(len(INPUTS), dictionaries.COUNT)
    return activations.scatter(1, made.latent_indices, made.latent_acts), made.sae_out


@pytest.mark.parametrize("case", CASES)
def test_a_dictionary_gives_what_was_recorded_from_its_library(case, tmp_path):
    np.testing.assert_allclose(summary(*ours(dictionaries.saved(tmp_path, case))), RECORDED[case], atol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_dictionary_gives_what_its_library_gives(case, tmp_path):
    folder = dictionaries.saved(tmp_path / "first", case)
    wanted = theirs(folder, case, again := tmp_path / "again" / folder.name)
    np.testing.assert_allclose(summary(*wanted), RECORDED[case], atol=2e-4)
    for source in (folder, again):
        torch.testing.assert_close(ours(source), wanted, atol=1e-5, rtol=0)


def with_settings(**changes):
    def change(folder):
        settings = json.loads((folder / "cfg.json").read_text()) | changes
        (folder / "cfg.json").write_text(json.dumps(settings))

    return change


def with_tensors(**changes):
    def change(folder):
        path = folder / "sae_weights.safetensors"
        tensors = {name: t.clone() for name, t in (load_file(path) | changes).items() if t is not None}
        save_file(tensors, path)

    return change


def holding(name, content):
    return lambda folder: (folder / name).write_bytes(content)


def as_pickle(folder):
    (folder / "sae_weights.safetensors").rename(folder / "sae_weights.pt")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (holding("cfg.json", b'{"d_in": 3'), "is not JSON"),
        (holding("cfg.json", b"[1]"), "at the whole"),
        (holding("cfg.json", b'{"d_in": 32}'), "at d_sae: Field required"),
        (holding("sae_weights.safetensors", b"version https://git-lfs"), "Cannot read .* Git LFS"),
        (holding("sae.safetensors", b""), "two files of weights"),
        (as_pickle, "pickle.* is never read"),
        (with_settings(architecture="temporal"), "architecture.*not 'temporal'"),
        (with_settings(normalize_activations="softmax"), "normalize_activations"),
        (with_settings(architecture="topk", k=49), "k from 1 to 48, not 49"),
        (with_settings(d_sae=40), r"W_enc as \[32, 48\].*\[32, 40\]"),
        (with_settings(metadata={}), "do not say which site"),
        (with_settings(metadata={"hook_name": "blocks.9.hook_resid_pre"}), "only 4 blocks"),
        (with_settings(metadata={"hook_name": "blocks.1.hook_nothing"}), "which this model lacks"),
        (with_settings(metadata={"hook_name": "blocks.1.mlp.hook_post"}), "width of 32.*neuron 1 has 48"),
        (with_settings(metadata={"hook_name": "blocks.1.mlp.hook_in"}), "cannot be edited"),
        (with_tensors(b_enc=None), "lacks b_enc"),
        (with_tensors(threshold=torch.ones(48)), "also holds threshold"),
        (with_tensors(b_dec=torch.full([32], torch.nan)), "NaN in b_dec"),
        (with_tensors(b_dec=torch.ones(32, dtype=torch.int8)), "in floating point"),
        (shutil.rmtree, "There is no folder"),
    ],
)
def test_a_damaged_dictionary_is_refused(damage, message, tmp_path):
    damage(folder := dictionaries.sae_lens(tmp_path / "dictionary"))
    with pytest.raises(CasebackError, match=message):
        caseback.load_features(folder, tiny.model("llama"))


def test_a_run_s_folder_gives_its_one_dictionary_and_lists_several(tmp_path):
    model = tiny.model("llama")
    dictionaries.sparsify(tmp_path, module="layers.2/seed0")
    assert caseback.load_features(tmp_path, model, check=False).site[:2] == ("state", 3)
    dictionaries.sparsify(tmp_path)
    with pytest.raises(CasebackError, match=r"2 dictionaries.*layers\.1, layers\.2/seed0"):
        caseback.load_features(tmp_path, model)


def test_the_hub_is_asked_for_one_folder_s_json_and_safetensors(tmp_path, monkeypatch):
    dictionaries.sparsify(tmp_path / "snapshot")
    asked = []

    def download(repository, revision, allow_patterns):
        asked.append((repository, revision, allow_patterns))
        return tmp_path / "snapshot"

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    model = tiny.model("llama")
    assert caseback.load_features("owner/saes/layers.1", model, check=False, revision="v1").site.level == 2
    names = ("cfg.json", "sae_weights.safetensors", "sae.safetensors")
    assert asked == [("owner/saes", "v1", [f"layers.1/{name}" for name in names])]
    with pytest.raises(CasebackError, match=r"has no cfg\.json\. Add the folder"):
        caseback.load_features("owner/saes", model)
    with pytest.raises(CasebackError, match="There is no folder"):
        caseback.load_features("snapshot/layers.9", model)
    assert len(asked) == 2
