import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "sampling.md"


def test_the_manuals_examples_run():
    names = {}
    for example in re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL):
        exec(example, names)
    assert len(set(names["more"])) == 15
    assert names["schedule"].shape == (1000, 10)
