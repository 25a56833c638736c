"""An exported file's description: what it takes and gives, its limits, and code that runs it."""

import inspect
import re
import textwrap
from collections.abc import Sequence

from domi_jax.core.encoding import Embedding, Encoding, InputColumn
from domi_jax.core.formatting import listed, quoted
from domi_jax.core.missing import OFF
from domi_jax.core.types import Name
from domi_jax.data.columns.cells import MISSING_WORDS
from domi_jax.data.columns.dates import PERIODS
from domi_jax.data.molecules import RADIUS
from domi_jax.prediction.export import recipes
from domi_jax.prediction.export.inputs import PREDICTION, PROBABILITIES, FileInput
from domi_jax.report.tables import WIDTH, bullets

_MOST_NAMES = 12
_PREDICT = '''def predict(table):
    """Takes a data frame, or a dict of lists. Gives the outputs by name."""
    inputs = {{{prepared}}}
    for one in session.get_inputs():
        if one.name not in inputs:
            read = categories if one.type == "tensor(string)" else numbers
            inputs[one.name] = read(table[one.name])
    return {{one.name: values for one, values in
            zip(session.get_outputs(), session.run(None, inputs))}}
'''
_PREDICT_ARRAY = '''def predict(x):
    """Gives the outputs by name."""
    outputs = session.run(None, {"x": np.asarray(x, float)})
    return {one.name: values for one, values in zip(session.get_outputs(), outputs)}
'''


def description(
    inputs: list[FileInput], encoding: Encoding, classes: Sequence[Name], is_earlier: bool
) -> str:
    names: dict[str, list[str]] = {}
    for one in inputs:
        names.setdefault(_what_it_takes(one, encoding), []).append(one.name)
    takes = [f"{listed(some, _MOST_NAMES)}: {what}." for what, some in names.items()]
    gives = [f"{PREDICTION!r}: [n], the number, in the label's own unit."]
    if classes:
        order = listed(map(str, classes), _MOST_NAMES)
        gives = [
            f"{PROBABILITIES!r}: [n, {len(classes)}], for {order}.",
            f"{PREDICTION!r}: [n], the likeliest class, by its name.",
        ]
    blocks = {
        "Inputs:": takes,
        "Outputs:": gives,
        "Where the file differs from domi predict:": _limits(inputs, encoding, is_earlier),
    }
    return "\n\n".join(bullets(lines, heading) for heading, lines in blocks.items())


def _what_it_takes(one: FileInput, encoding: Encoding) -> str:
    shape = f"float64 [n, {', '.join(map(str, one.shape))}]"
    if (column := one.column) is None:
        return f"{shape}, {_what_vectors(one, encoding)}"
    if column.kind == "category":
        what = 'the ticked boxes, such as "1,3"' if column.ticked else "the category"
        return f'text [n, 1], {what}, or "" for a gap'
    what = f"the number in {column.unit}, without that unit" if column.unit else "the number"
    if column.unit == "%":
        what = "the percentage as a share, such as 0.12 for 12%"
    elif column.kind == "date":
        what = "the date as days since 1970-01-01, in local time"
    elif column.kind == "time" or column.duration:
        what = "the time in days, such as 0.5 for 12:00"
    return f"{shape}, {what}, or NaN for a gap"


def _what_vectors(one: FileInput, encoding: Encoding) -> str:
    if one.kind == "fingerprint":
        return f"the bits of the molecule's Morgan fingerprint of radius {_radius(encoding)}"
    if embedding := encoding.embedding:
        names = [
            f"{name} at revision {part.revision}" if part.revision else name
            for part, name in _encoders(embedding)
        ]
        return f"the {'text' if embedding.texts else 'photo'}'s vector from {' and '.join(names)}"
    if encoding.kind == "images":
        return "the pixels as in the training data's x, but divided by 255 if that was uint8"
    return "the rows as in the training data's x, without gaps"


def _limits(inputs: list[FileInput], encoding: Encoding, is_earlier: bool) -> list[str]:
    limits = [
        "It gives no sets, intervals or marks for review, and no notice of a filled gap, a new "
        "category, a wrong unit or an unfamiliar row."
    ]
    if any(column.kind == "category" for column in encoding.columns):
        limits.append(
            "It finds a category in another case, with other spaces between its words, or as 7.0 "
            "for 7. Rarer spellings count as a new category, such as full-width letters, or a "
            "space within a word."
        )
    limits += [
        f"The column {quoted(one.source)} is the input {quoted(one.name)}, since its name is taken."
        for one in inputs
        if one.name != one.source
    ]
    if encoding.embedding and not encoding.embedding.texts:
        if encoding.grey_range:
            low, high = encoding.grey_range
            limits.append(f"Give photos in 8 bits, with {low:g} as 0 and {high:g} as 255.")
        if any(part.own for part, _ in _encoders(encoding.embedding)):
            height, width, *_ = encoding.embedding.photo_shape
            limits.append(f"Give photos of {width}×{height} pixels, as your function got them.")
    if is_earlier and (encoding.offsets or any(c.kind == "date" for c in encoding.columns)):
        limits.append(
            "An earlier release trained the model. So the file holds the exact first and last "
            "date, or the least clock reading, of the training rows. Train again to round them."
        )
    return limits


def program(inputs: list[FileInput], encoding: Encoding, file_name: str) -> str:
    """Python that defines `predict`. Users' text gets into it only through `repr`."""
    session = f"session = onnxruntime.InferenceSession({file_name!r})\n"
    if inputs[0].kind == "array":
        return f"import numpy as np\nimport onnxruntime\n\n{session}\n{_PREDICT_ARRAY}"
    steps = [(one, *_preparation(one, encoding)) for one in inputs]
    prepared = "".join(
        f"\n        {one.name!r}: {call.replace('CELLS', f'table[{one.source!r}]', 1)},"
        for one, call, _ in steps
        if one.name != one.source or call not in ("categories(CELLS)", "numbers(CELLS)")
    )
    needed = {"text", *(name for _, _, names in steps for name in names)}
    imports = "import re\nfrom collections.abc import Callable, Iterable\n\n"
    imports += "import domi_jax as domi\n" if encoding.embedding else ""
    settings = ""
    if "numbers" in needed:
        gaps = MISSING_WORDS | {word.lower() for word in encoding.missing_values if word != OFF}
        marks = (",", ".") if encoding.decimal == "comma" else (".", ",")
        settings = f"{_set_literal('GAPS', sorted(gaps))}\nDECIMAL, THOUSANDS = {marks!r}\n"
    functions = [
        inspect.getsource(function) for name, function in vars(recipes).items() if name in needed
    ]
    head = f"{imports}import numpy as np\nimport onnxruntime\n\n{session}{settings}"
    return "\n".join([head, *functions, _PREDICT.format(prepared=prepared and f"{prepared}\n    ")])


def _preparation(one: FileInput, encoding: Encoding) -> tuple[str, list[str]]:
    """The expression that makes an input from its CELLS, and the `recipes` that it calls."""
    if one.kind == "fingerprint":
        return f"fingerprints(CELLS, {_radius(encoding)}, {one.shape[0]})", ["fingerprints"]
    if (column := one.column) is None:
        assert encoding.embedding is not None
        return f"domi.embed(CELLS, {_encoder_arguments(encoding.embedding)}).astype(float)", []
    if column.kind == "category":
        return "categories(CELLS)", ["categories"]
    names = ["number", "numbers"]
    if column.kind == "date":
        middle = round(1970 + sum(column.span) / 2 / PERIODS["year"], 2)
        return f"numbers(CELLS, date, {column.date_order!r}, {middle})", [*names, "date"]
    if column.kind == "time" or column.duration:
        return "numbers(CELLS, clock)", [*names, "clock"]
    return f"numbers(CELLS, number, {_unit(column)!r})" if column.unit else "numbers(CELLS)", names


def _unit(column: InputColumn) -> str:
    """A pattern. A longer word may be a plural."""
    return "|".join(re.escape(word) + "s?" * (len(word) > 2) for word in column.unit.split())


def _encoder_arguments(embedding: Embedding) -> str:
    """A user's function must be defined again, under its name."""
    parts = _encoders(embedding)
    names = [re.sub(r"\W", "_", name) if part.own else repr(name) for part, name in parts]
    precision = ", precision='int8'" if any(part.usage.int8 for part, _ in parts) else ""
    return (f"[{', '.join(names)}]" if names[1:] else names[0]) + precision


def _encoders(embedding: Embedding) -> list[tuple[Embedding, str]]:
    return list(zip(embedding.parts or [embedding], embedding.encoder_names, strict=True))


def _radius(encoding: Encoding) -> int:
    return RADIUS if encoding.fingerprint_radius is None else encoding.fingerprint_radius


def _set_literal(name: str, words: list[str]) -> str:
    """Wrapped between the words, and never within one."""
    items = ", ".join(repr(word).replace(" ", r"\x20") for word in words)
    return textwrap.fill(
        f"{name} = {{{items}}}",
        WIDTH,
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
