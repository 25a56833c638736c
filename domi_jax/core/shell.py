"""Words of a command line, quoted so that they can be pasted into the user's shell."""

import re
import shlex
import sys

_PLAIN = re.compile(r"[\w+=:./-]+")
# Between double quotes, sh, cmd.exe and PowerShell read all else alike.
_READ_DIFFERENTLY = re.compile(r'["$`!\n]|\\\\|\\\Z|%.*%')


def shell_line(*words: object) -> str:
    """A word that no quoting suits on all systems is quoted for the one that this runs on."""
    return " ".join(_quoted(str(word)) for word in words)


def _quoted(word: str) -> str:
    if _PLAIN.fullmatch(word):
        return word
    if not _READ_DIFFERENTLY.search(word):
        return f'"{word}"'
    return _quoted_for_cmd(word) if sys.platform == "win32" else shlex.quote(word)


def _quoted_for_cmd(word: str) -> str:
    """cmd.exe expands %NAME% even between quotes, unless a quote breaks the name.

    The program then reads "" as a quote, and halves the backslashes that come before any quote.
    """
    parts = (re.sub(r'(\\+)(?="|\Z)', r"\1\1", part) for part in word.split("%"))
    return "%".join('"' + part.replace('"', '""') + '"' for part in parts)
