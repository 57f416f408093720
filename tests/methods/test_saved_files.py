"""Directions, lenses and figures on disk: a file is whole, and knows the weights that it came from."""

import datetime
import errno
import io
import os
import warnings
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import tiny
import torch
import xarray as xr
from peft import LoraConfig, get_peft_model

import caseback
from caseback import CasebackError, CasebackWarning

RELEASED = Path(__file__).parents[1] / "fixtures" / "stamped-1"
SIDES = "It is Monday", "It is Friday"


@pytest.fixture(scope="module")
def direction():
    return caseback.direction(tiny.model("llama"), *SIDES)


@pytest.fixture(params=["direction", "lens", "figure"])
def save(request, direction):
    if request.param == "direction":
        return lambda path: caseback.save_direction(direction, path)
    if request.param == "lens":
        return caseback.load_lens(RELEASED / "lens.safetensors").save
    return caseback.plot(direction).save


def test_a_write_that_fails_leaves_the_good_file(save, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (file := tmp_path / "kept.json").write_text("good")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(CasebackError, match=r"Cannot write .*kept\.json: No space"):
        save(file)
    assert file.read_text() == "good" and list(tmp_path.iterdir()) == [file]


@pytest.mark.skipif(os.name == "nt", reason="Windows has other links and permissions.")
def test_a_file_that_is_replaced_keeps_its_links_and_permissions(save, tmp_path):
    (file := tmp_path / "private").touch(0o600)
    (link := tmp_path / "latest.json").symlink_to(file)
    save(link)
    assert link.is_symlink() and file.stat().st_size and file.stat().st_mode & 0o777 == 0o600


def test_a_figure_is_saved_to_a_path_as_to_an_open_file(direction, tmp_path):
    chart, opened = caseback.plot(direction, title="é"), io.StringIO()
    chart.save(opened, "json")
    chart.save(str(file := tmp_path / "figure"), format="json")
    assert file.read_text(encoding="utf-8") == opened.getvalue()


def test_what_the_release_saved_opens_and_knows_its_weights(tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
    network = tiny.network("llama", **sizes)
    safetensors.torch.load_model(network, RELEASED / "weights.safetensors")
    model, lens = caseback.load(network, tiny.tokenizer()), caseback.load_lens(RELEASED / "lens.safetensors")
    with warnings.catch_warnings(action="error", category=CasebackWarning):
        found = caseback.load_direction(RELEASED / "direction.safetensors", model)
        caseback.save_direction(found, tmp_path / "again")
        assert caseback.load_direction(tmp_path / "again", model).identical(found)
        caseback.lens(model, "It is", fitted=lens)
    np.testing.assert_allclose(found, caseback.direction(model, *SIDES), atol=1e-5)
    network.lm_head.weight.data[0, 0] += 1
    with pytest.warns(CasebackWarning, match="other weights"):
        caseback.lens(model, "It is", fitted=lens)


def swap_columns(weight):
    weight[:, [0, 1]] = weight[:, [1, 0]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_weights_that_are_negated_or_reordered_are_noticed(dtype, tmp_path):
    adapter = LoraConfig(target_modules=["up_proj"], init_lora_weights=False)
    network = get_peft_model(tiny.network("llama", dtype=dtype), adapter)
    network.base_model.model.register_buffer("scale", torch.tensor(0.9))
    model, layer = caseback.load(network, tiny.tokenizer()), network.base_model.model.model.layers[1].mlp
    caseback.save_direction(caseback.direction(model, *SIDES), file := tmp_path / "a")
    for values, change in (
        (layer.down_proj.weight.data, torch.neg_),
        (layer.down_proj.weight.data, swap_columns),
        (layer.up_proj.lora_B["default"].weight.data, torch.neg_),
        (network.base_model.model.scale, torch.neg_),
    ):
        change(values)
        with pytest.warns(CasebackWarning, match="other weights"):
            caseback.load_direction(file, model)
        change(values)
    with warnings.catch_warnings(action="error", category=CasebackWarning):
        caseback.load_direction(file, model)


def test_a_direction_comes_back_with_all_its_labels(direction, tmp_path):
    both = xr.concat([direction, -direction], xr.DataArray(["là", "back"], dims="direction"))
    both = both.assign_coords(seen=True, half=("depth", both.depth.values / 2, {"unit": "blocks"}))
    for given in (both.transpose("depth", ...), both.isel(depth=1, direction=0).rename(None)):
        caseback.save_direction(given, file := tmp_path / "a")
        found = caseback.load_direction(file, tiny.model("llama"))
        xr.testing.assert_identical(found, given)
        assert found.values.flags.writeable


def test_a_lens_is_not_read_as_a_direction(tmp_path):
    caseback.load_lens(RELEASED / "lens.safetensors").save(tmp_path / "lens")
    for file in (RELEASED / "lens.safetensors", tmp_path / "lens", RELEASED / "weights.safetensors"):
        with pytest.raises(CasebackError, match="is not a direction that Caseback saved"):
            caseback.load_direction(file, tiny.model("llama"))


def test_a_tail_of_zeros_is_noticed(direction, tmp_path):
    caseback.save_direction(direction, file := tmp_path / "a")
    file.write_bytes(file.read_bytes()[:-64] + bytes(64))
    with pytest.raises(CasebackError, match=r"damaged \(its values are not those"):
        caseback.load_direction(file, tiny.model("llama"))


def test_dates_and_paths_in_attributes_are_saved_as_text(direction, tmp_path):
    given = {"day": datetime.date(2026, 1, 2), "at": np.datetime64("2026-01-02"), "from": Path("a.txt")}
    caseback.save_direction(direction.assign_attrs(given, sizes=np.arange(2)), file := tmp_path / "a")
    with pytest.raises(CasebackError, match=r"cannot be saved \(\{1\}\)"):
        caseback.save_direction(direction.assign_attrs(seen={1}), file)
    found = caseback.load_direction(file, tiny.model("llama")).attrs
    assert [found[name] for name in (*given, "sizes")] == ["2026-01-02", "2026-01-02", "a.txt", [0, 1]]
