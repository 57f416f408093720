"""A written pair's answers, fitted to one tokenizer."""

from dataclasses import replace

from caseback.errors import CasebackError
from caseback.methods.pairs import Pair, align_tokens
from caseback.network.tokens import Tokens
from caseback.tasks.schema import WrittenPair, listed


def as_pair(tokens: Tokens, written: WrittenPair, token_ids: bool) -> Pair:
    """The pair that the methods take. Answers that are `token_ids` become the text of those very tokens."""
    if not token_ids:
        sides = written.source_answer, written.target_answer
        return Pair(written.source, written.target, *sides, verbatim=written.verbatim)
    sources, targets = _ids(tokens, written.source_answer), _ids(tokens, written.target_answer)
    pair = Pair(written.source, written.target, _text(tokens, sources), _text(tokens, targets), verbatim=True)
    score = align_tokens(tokens, pair).score
    for ids, answers in ((sources, score.source), (targets, score.target)):
        if lost := [id for id in ids if (id,) not in answers]:
            raise CasebackError(
                f"The token id {lost[0]} decodes to {tokens.label(lost[0])!r}, which is not that token after "
                "this prompt. The ids may be another tokenizer's."
            )
    return pair


def _ids(tokens: Tokens, answer: str | list[str]) -> list[int]:
    written = listed(answer)
    for text in written:
        if not (text.isascii() and text.isdigit() and int(text) < len(tokens.tokenizer)):
            raise CasebackError(
                f"This tokenizer has no token with the id {text}. The ids may be another tokenizer's."
            )
    return list(map(int, written))


def _text(tokens: Tokens, ids: list[int]) -> str | list[str]:
    return tokens.label(ids[0]) if len(ids) == 1 else list(map(tokens.label, ids))


def with_split_moved(tokens: Tokens, pair: Pair) -> Pair:
    """The pair with its prompts' last token moved to the answers, if most of them would merge with it.

    A tokenizer that writes 1745 as "174" and "5" has never seen "17" followed by "45".
    """
    if not (pair.verbatim and isinstance(pair.source, str) and isinstance(pair.target, str)) or tokens.chat:
        return pair
    sources, targets = listed(pair.source_answer), listed(pair.target_answer)
    ids = tokens.encode(pair.source)
    merging = [tokens.encode(pair.source + answer)[: len(ids)] != ids for answer in (*sources, *targets)]
    last = tokens.label(ids[-1])
    if 2 * sum(merging) <= len(merging) or not (pair.source.endswith(last) and pair.target.endswith(last)):
        return pair
    return replace(
        pair,
        source=pair.source.removesuffix(last),
        target=pair.target.removesuffix(last),
        source_answer=[last + answer for answer in sources],
        target_answer=[last + answer for answer in targets],
    )
