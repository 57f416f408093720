"""The command that explains one prompt."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from caseback.cli import output
from caseback.cli.running import Bos, Device, Dtype, ModelName, Revision, Seed, Trust, Untrained


def explain(
    model: ModelName,
    prompt: Annotated[str, Argument(metavar="PROMPT", help="The text that comes before the answer.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, or an earlier run to replace.")],
    answer: Annotated[
        str | None, Option(help="What is to be explained. The default is the model's own.")
    ] = None,
    against: Annotated[
        str | None, Option(help="What it might have said. The default is the mean logit.")
    ] = None,
    token: Annotated[
        int | None, Option(metavar="N", help="Explain this token of the answer or reply, counting from 0.")
    ] = None,
    paraphrase: Annotated[
        list[str] | None,
        Option(help="Another prompt with the same answer, to test the graph on; repeatable."),
    ] = None,
    chat: Annotated[bool, Option("--chat", help="Put the prompt in the chat template's user turn.")] = False,
    quick: Annotated[bool, Option("--quick", help="Fewer controls, and less ordinary text.")] = False,
    untrained: Untrained = False,
    seed: Seed = 0,
    revision: Revision = None,
    dtype: Dtype = None,
    device: Device = None,
    bos: Bos = None,
    trust_remote_code: Trust = False,
) -> None:
    """Say why a model gives an answer to one prompt, test that, and write the findings and the page."""
    from caseback.runs.runner import run

    asked = {
        "prompt": prompt,
        "answer": answer,
        "against": against,
        "token": token,
        "paraphrases": paraphrase,
    }
    plan = {"explain": {"question": {key: value for key, value in asked.items() if value is not None}}}
    loading: dict[str, Any] = {
        "revision": revision,
        "dtype": dtype,
        "device": device,
        "bos": bos,
        "chat": chat,
    }
    loading |= {"untrained": untrained, "trust_remote_code": trust_remote_code}
    finished = run(model, "explain", out, plan=plan, quick=quick, seed=seed, **loading)
    output.ending(finished, finished.page)
    raise typer.Exit(int(bool(finished.failed)))
