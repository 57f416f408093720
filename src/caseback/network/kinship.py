"""Whether two models are versions of one, and copies of a model that share its weights."""

import copy
from collections.abc import Collection
from itertools import chain

import torch
from torch import Tensor, nn

from caseback.errors import CasebackError
from caseback.network.architectures import from_config
from caseback.network.explaining import explained
from caseback.network.source import Source
from caseback.network.types import CausalLM, Config, Tokenizer

_REMEDY = "Give a fine-tune and the very model that it was tuned from."
_SIZES = {"num_hidden_layers": "blocks", "hidden_size": "numbers in a state", "num_attention_heads": "heads"}


def check_sources(base: Source, tuned: Source) -> None:
    """Refuse two checkpoints that cannot be compared, before any weights are loaded."""
    check_shapes(base.config(), tuned.config(), tuned.trust_remote_code)
    check_tokenizers(base.tokenizer(), tuned.tokenizer())


def check_shapes(base: Config, tuned: Config, trust: bool) -> None:
    """Refuse architectures that differ in anything but the number of tokens."""
    _check_sizes(base, tuned)
    ours, theirs = _shapes(base, trust), _shapes(tuned, trust)
    for name in (name for name in ours | theirs if ours.get(name) != theirs.get(name)):
        raise CasebackError(
            f"The models differ in shape: {name} is {ours.get(name, 'missing')} in the base, and "
            f"{theirs.get(name, 'missing')} in the fine-tune. {_REMEDY}"
        )


def check_models(base: CausalLM, tuned: CausalLM, trust: bool) -> None:
    """As `check_shapes`. They are built again only if an adapter or a quantiser hides their shapes."""
    ours, theirs = ({name: weight.shape for name, weight in one.named_parameters()} for one in (base, tuned))
    if ours == theirs:
        _check_sizes(base.config, tuned.config)
    else:
        check_shapes(base.config, tuned.config, trust)


def _check_sizes(base: Config, tuned: Config) -> None:
    for key, noun in _SIZES.items():
        first, second = (getattr(config.get_text_config(decoder=True), key, None) for config in (base, tuned))
        if first != second:
            raise CasebackError(
                f"The models differ in shape: the base has {first} {noun}, and the fine-tune {second}. "
                + _REMEDY
            )


def _shapes(config: Config, trust: bool) -> dict[str, list[int]]:
    config = copy.deepcopy(config)
    sizes = config.get_text_config(decoder=True)
    sizes.vocab_size, sizes.pad_token_id = 2, None
    with torch.device("meta"):
        empty = from_config(config, torch.float32, trust)
    return {name: list(weight.shape) for name, weight in empty.named_parameters(remove_duplicate=False)}


def check_tokenizers(base: Tokenizer, tuned: Tokenizer) -> None:
    """Refuse tokenizers that read an id differently. An added token may be new, or take another's place."""
    if (vocabularies := [base.get_vocab(), tuned.get_vocab()])[0] == vocabularies[1]:
        return
    ours, theirs = ({id: piece for piece, id in one.items()} for one in vocabularies)
    added = [one.added_tokens_decoder.keys() for one in (base, tuned)]
    differing = [id for id in ours | theirs if ours.get(id) != theirs.get(id)]
    if unlike := [id for id in differing if not any(id in ids for ids in added)]:
        id = min(unlike)
        raise CasebackError(
            f"The tokenizers differ in {len(unlike):,} ordinary tokens: {id} is {ours.get(id)!r} for the "
            f"base, and {theirs.get(id)!r} for the fine-tune. {_REMEDY}"
        )


def holds_its_base(model: CausalLM) -> bool:
    """Whether `model` is an adapter that left its base's weights as they were, all in memory."""
    settings = getattr(model, "peft_config", {}).values()
    if not settings or not hasattr(model, "get_base_model"):
        return False
    # Some ways of starting a LoRA, such as PiSSA, take what it starts with out of the base.
    is_plain = all(
        getattr(one, "bias", "none") == "none"
        and getattr(one, "init_lora_weights", True) in (True, False, "gaussian", "eva", "orthogonal")
        and not getattr(one, "layer_replication", None)
        for one in settings
    )
    is_merged = any(vars(layer).get("merged_adapters") for layer in model.modules())
    return is_plain and not is_merged and not any(weight.is_meta for weight in model.parameters())


def without_adapter(model: CausalLM) -> CausalLM:
    """The base of a model that `holds_its_base`. No weight is copied, and `model` is left as it is."""
    bare = _sharing(model.get_base_model())
    _unwrap(bare)
    vars(bare).pop("peft_config", None)
    return bare


def _unwrap(module: nn.Module) -> None:
    for name, child in module.named_children():
        while (inner := wrapped_by(child)) is not None:
            child = inner
        setattr(module, name, child)
        _unwrap(child)


def wrapped_by(layer: nn.Module) -> nn.Module | None:
    """If `layer` is one of peft's, the base's layer whose place it has taken."""
    if not type(layer).__module__.startswith("peft."):
        return None
    return layer._modules.get("base_layer", getattr(layer, "original_module", None))


def widened(model: CausalLM, vocabulary: int) -> CausalLM:
    """`model` with room for more tokens. Each new row is the mean of the others, as when tuning starts."""
    ends = model.get_input_embeddings(), model.get_output_embeddings()
    wider, count = _sharing(model, but=[w for end in ends for w in end.parameters()]), len(ends[0].weight)
    remedy = "Resize its embeddings with resize_token_embeddings, and give it the same tokenizer."
    cards = [model.device] if model.device.type == "cuda" else []
    with explained("Cannot give a model the other's added tokens", remedy), torch.random.fork_rng(cards):
        wider.resize_token_embeddings(vocabulary, mean_resizing=False)
        for end in (wider.get_input_embeddings(), wider.get_output_embeddings()):
            for weight in end.parameters():
                weight.data[count:] = weight.data[:count].mean(0, dtype=torch.float32)
    return wider


def _sharing(model: CausalLM, but: Collection[Tensor] = ()) -> CausalLM:
    """New modules around the same tensors."""
    copied = set(map(id, but))
    tensors = chain(model.parameters(), model.buffers())
    return copy.deepcopy(model, {id(tensor): tensor for tensor in tensors if id(tensor) not in copied})
