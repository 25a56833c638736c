import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "holds"),
    [
        (
            "choosing.md",
            lambda n: (
                len(n["varied"].domains) == 3
                and "site07" in n["aimed"].domains
                and len(n["thinned"].indices) == 36
            ),
        ),
        (
            "learners.md",
            lambda n: n["ranking"].scores["forest"].low > 0.9 and n["model"].score.mean > 0.9,
        ),
        ("comparing.md", lambda n: n["gain"].low < n["gain"].mean < n["gain"].high),
    ],
)
def test_the_examples_run(blobs, page, holds):
    names = {"data": blobs()}
    for code in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
        exec(code, names)
    assert holds(names)
