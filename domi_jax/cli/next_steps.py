"""The next steps that end a command's output, each as a command line that can be pasted."""

from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

from domi_jax.campaign.folder import campaign_folder
from domi_jax.cli.parser import Options, settings_of
from domi_jax.core.options import as_command_line, flags_of
from domi_jax.core.shell import shell_line
from domi_jax.data.options import LoadOptions
from domi_jax.data.stored_options import noted_source
from domi_jax.report.tables import paragraph, plain

SUGGEST_FLAGS = {field.name: names[0] for field, _, names in flags_of(LoadOptions)} | {
    name: f"--{name.replace('_', '-')}" for name in ("classes", "find", "random_labels", "repeats")
}
"""By these flags of `domi suggest`, the commands that lack them name a campaign's options."""
_INDENT = "    "
# The options of `load` that describe one file, and not the model's inputs.
_FILE_OPTIONS = ("image_root", "skip_bad", "sheet", "decimal", "date_order", "cache")
_LABEL_OPTIONS = (*_FILE_OPTIONS, "label_sheets")


def same_command(options: Options, *words: object, without: str = "") -> str:
    """The command that is running, with further `words`, and `without` a flag and its number."""
    remaining, previous = [], None
    for word in map(str, options.words):
        is_dropped = word.partition("=")[0] == without or (previous == without and word.isdigit())
        if not (without and is_dropped):
            remaining.append(word)
        previous = word
    return command(*remaining, *words)


def command(*words: object) -> str:
    return shell_line("domi", *words)


def unused_path(name: str) -> str:
    """`name`, or if that exists, the first of name-2, name-3, … that does not."""
    path = Path(name)
    others = (f"{path.stem}-{number}{path.suffix}" for number in count(2))
    return next(other for other in chain([name], others) if not Path(other).exists())


class DataArgument(NamedTuple):
    """A command's DATA with its options of `load`, from which other commands on it are written."""

    data: str
    options: dict[str, Any]

    @classmethod
    def of(cls, options: Options) -> "DataArgument":
        """That of the command that is running."""
        return cls(options.data, settings_of(options, LoadOptions))

    @classmethod
    def noted_in(cls, folder: Path) -> "DataArgument | None":
        """That of the earlier command which wrote `folder`, if it is known."""
        if (source := noted_source(folder)) is None:
            return None
        data, options = source
        return cls(data, options)

    def train_line(self, *words: object) -> str:
        out = () if campaign_folder(self.data) else ("--out", unused_path("model"))
        return self._line(["train"], *words, *out)

    def suggest_line(self, *words: object) -> str:
        """It goes on with the campaign that the data or its labels come from, or starts one."""
        sheets = self.options.get("label_sheets", ())
        if folder := next(filter(None, map(campaign_folder, sheets)), None):
            others = {k: v for k, v in self.options.items() if k != "label_sheets" or sheets[1:]}
            return DataArgument(self.data, others)._line(["suggest"], *words, "--out", folder)
        out = () if campaign_folder(self.data) else ("--out", unused_path("campaign"))
        return self._line(["suggest"], *words, *out)

    def explain_line(self, model: Path) -> str:
        options = {name: self.options[name] for name in _LABEL_OPTIONS if name in self.options}
        return DataArgument(self.data, options)._line(["explain", model])

    def predict_step(self, model: Path, *words: object) -> dict[str, str]:
        """The model knows the columns and the encoder, so only the file's own options are left."""
        options = {name: self.options[name] for name in _FILE_OPTIONS if name in self.options}
        out = unused_path("predictions.csv")
        line = DataArgument(self.data, options)._line(["predict", model], *words, "--out", out)
        return {"apply the model to these rows, or to new ones in their place": line}

    def _line(self, before_data: Sequence[object], *words: object) -> str:
        flags = as_command_line(LoadOptions, self.options)
        parts = command(*before_data, self.data), flags, shell_line(*words)
        return " ".join(filter(None, parts))


def with_next_steps(text: str, steps: dict[str, str]) -> str:
    """`text`, and then the command line for each purpose in `steps`, unless it ends in one already.

    The steps are alternatives, except that one which begins with a capital follows the one before.
    """
    if text.rpartition("\n")[2].startswith(f"{_INDENT}domi "):
        return text
    blocks = [text]
    for number, (purpose, line) in enumerate(steps.items()):
        lead = purpose if purpose[0].isupper() else f"{'Or' if number else 'Next,'} {purpose}"
        blocks.append(f"{paragraph(f'{lead}:')}\n{_INDENT}{plain(line)}")
    return "\n\n".join(blocks)
