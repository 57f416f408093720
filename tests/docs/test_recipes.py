"""Each recipe's code, run in order on a tiny model."""

import re
from pathlib import Path

import dictionaries
import pytest
import tiny

RECIPES = sorted((Path(__file__).parents[2] / "docs" / "recipes").glob("*.md"))
CIRCUITS = Path(__file__).parents[2] / "docs" / "circuits.md"
EXPLAINING = CIRCUITS.with_name("explaining.md")
DICTIONARIES = CIRCUITS.with_name("dictionaries.md")
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
MODELS = re.compile(r"openai-community/gpt2|HuggingFaceTB/SmolLM2-135M(-Instruct)?")
CHAT = (
    "{% for m in messages %}{{ m.role }}: {{ m.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'assistant:' }}{% endif %}"
)


@pytest.fixture(scope="module")
def tiny_folder(tmp_path_factory):
    """With as many blocks and heads as gpt2, so that a recipe can name any of them."""
    shape = {"num_hidden_layers": 12, "num_attention_heads": 12, "hidden_size": 24}
    folder = tiny.save(tmp_path_factory.mktemp("model"), "gpt2", max_position_embeddings=1024, **shape)
    (folder / "chat_template.jinja").write_text(CHAT)
    return folder


@pytest.mark.parametrize(
    "page",
    [*RECIPES, DICTIONARIES, EXPLAINING, pytest.param(CIRCUITS, marks=pytest.mark.slow)],
    ids=lambda page: page.stem,
)
def test_a_recipe_runs_and_draws(page, tiny_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dictionaries.sparsify(tmp_path / "checkpoints" / "gpt2", module="h.6", width=24)
    code = "\n".join(CODE.findall(page.read_text(encoding="utf-8")))
    assert "caseback.plot(" in code
    exec(MODELS.sub(tiny_folder.as_posix(), code), {})
