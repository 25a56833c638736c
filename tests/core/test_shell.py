import shutil
import subprocess
import sys
from pathlib import PureWindowsPath

import pytest

from domi_jax.core.shell import shell_line

WORDS = [
    *("plain.csv", "new photos", "O'Brien", "a&b|c", "(1);<2>", "*", "~", "#", "a,b", "", "Zürich"),
    *("5%", "%PATH%", "$HOME", "`id`", "wow!", 'a "b"', r"a\b", "a\\", r"\\host\share", "a\nb"),
]


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
def test_a_posix_shell_reads_every_word_back():
    line = f"printf '%s\\0' {shell_line(*WORDS)}"
    printed = subprocess.run(["sh", "-c", line], capture_output=True, check=True).stdout
    assert printed.decode().split("\0")[:-1] == WORDS


@pytest.mark.parametrize("system", ["linux", "win32"])
def test_usual_words_get_the_quotes_that_every_shell_knows(system, monkeypatch):
    monkeypatch.setattr(sys, "platform", system)
    line = shell_line("predict", PureWindowsPath("campaign/model"), "O'Brien & co", "--rows", 5)
    assert line == r"""predict "campaign\model" "O'Brien & co" --rows 5"""


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        ("cost in $", '"cost in $"'),
        (r"\\host\my share", r'"\\host\my share"'),
        ("D:\\my photos\\", r'"D:\my photos\\"'),
        ('5" & more', '"5"" & more"'),
        ("a%PATH%b", '"a"%"PATH"%"b"'),
    ],
)
def test_other_words_are_quoted_for_cmd_on_windows(word, quoted, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert shell_line(word) == quoted
