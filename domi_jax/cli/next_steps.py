"""The commands that a command's output ends with."""

import shlex
from pathlib import Path

from domi_jax.cli.parser import Options
from domi_jax.report.tables import paragraph, plain

_INDENT = "    "
ON_YOUR_DATA = {"try it on your own data": "domi compare YOUR_DATA --domains 5 --out verdict"}


def again(options: Options, *words: object, without: str = "") -> str:
    """This command, `without` a flag and its number."""
    kept, before = [], None
    for word in map(str, options.words):
        if not without or not (
            word.partition("=")[0] == without or (before == without and word.isdigit())
        ):
            kept.append(word)
        before = word
    return shlex.join(["domi", *kept, *map(str, words)])


def predicting(model: Path) -> dict[str, str]:
    command = shlex.join(["domi", "predict", str(model), "NEW_DATA", "--out", "predictions.csv"])
    return {"apply the model to new rows": command}


def with_next(text: str, steps: dict[str, str]) -> str:
    """`steps` gives the command for each thing to do next. A text may end with its own."""
    if text.rpartition("\n")[2].startswith(f"{_INDENT}domi "):
        return text
    lines = (
        f"{paragraph(('Or ' if at else 'Next, ') + what + ':')}\n{_INDENT}{plain(how)}"
        for at, (what, how) in enumerate(steps.items())
    )
    return "\n\n".join([text, *lines])
