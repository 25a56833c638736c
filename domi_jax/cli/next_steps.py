"""The commands that a command's output ends with."""

import shlex
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

from domi_jax.campaign.folder import campaign_folder
from domi_jax.cli.parser import Options
from domi_jax.core.options import as_command_line
from domi_jax.data.options import LoadOptions
from domi_jax.data.stored_options import noted_source
from domi_jax.report.tables import paragraph, plain

_INDENT = "    "
_OF_A_FILE = ("image_root", "skip_bad", "sheet", "decimal", "date_order", "cache")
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
    return command(*kept, *words)


def command(*words: object) -> str:
    return shlex.join(["domi", *map(str, words)])


def unused(name: str) -> str:
    """For a hint's `--out`, which must not be taken."""
    path = Path(name)
    others = (f"{path.stem}-{number}{path.suffix}" for number in count(2))
    return next(each for each in chain([name], others) if not Path(each).exists())


class Source(NamedTuple):
    """Data as a command names it, with its options of `load`."""

    data: str
    options: dict[str, Any]

    @classmethod
    def behind(cls, folder: Path) -> "Source | None":
        """That which an earlier command made the folder from."""
        found = noted_source(folder)
        return found and cls(*found)

    def command(self, name: str, *words: object, before: Sequence[object] = ()) -> str:
        flags = as_command_line(LoadOptions, self.options)
        parts = command(name, *before, self.data), flags, shlex.join(map(str, words))
        return " ".join(filter(None, parts))

    def training(self, *words: object) -> str:
        return self.command(
            "train", *words, *(() if campaign_folder(self.data) else ("--out", unused("model")))
        )

    def suggesting(self, *words: object) -> str:
        sheets = self.options.get("label_sheets", ())
        if folder := next(filter(None, map(campaign_folder, sheets)), None):
            others = {k: v for k, v in self.options.items() if k != "label_sheets" or sheets[1:]}
            return Source(self.data, others).command("suggest", *words, "--out", folder)
        out = () if campaign_folder(self.data) else ("--out", unused("campaign"))
        return self.command("suggest", *words, *out)

    def predicting(self, model: Path, *words: object) -> dict[str, str]:
        """The model knows the columns and the encoder, so only the file's own options are left."""
        kept = {name: self.options[name] for name in _OF_A_FILE if name in self.options}
        line = Source(self.data, kept).command(
            "predict", *words, "--out", unused("predictions.csv"), before=[model]
        )
        return {"apply the model to these rows, or to new ones in their place": line}


def with_next(text: str, steps: dict[str, str]) -> str:
    """`steps` gives the command for each thing to do next. A text may end with its own.

    A step that begins with a capital follows the one before it, and is no alternative.
    """
    if text.rpartition("\n")[2].startswith(f"{_INDENT}domi "):
        return text
    lines = []
    for at, (what, how) in enumerate(steps.items()):
        lead = what if what[0].isupper() else f"{'Or' if at else 'Next,'} {what}"
        lines.append(f"{paragraph(f'{lead}:')}\n{_INDENT}{plain(how)}")
    return "\n\n".join([text, *lines])
