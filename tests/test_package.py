"""Rules for the package as a whole. `lint-imports` checks those about imports."""

import ast
from collections import defaultdict
from pathlib import Path

import domi_jax

PACKAGE = Path(domi_jax.__file__).parent


def test_no_two_classes_share_a_name():
    files_by_class = defaultdict(list)
    for path in sorted(PACKAGE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ClassDef):
                # A leading underscore does not make a name easier to tell from its namesake.
                files_by_class[node.name.lstrip("_")].append(path.relative_to(PACKAGE).as_posix())
    assert "DomainData" in files_by_class
    assert {name: files for name, files in files_by_class.items() if len(files) > 1} == {}
