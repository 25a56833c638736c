"""The inputs of an exported file, in the order in which they make up a row of `x`."""

from typing import Literal, NamedTuple

from domi_jax.core.encoding import Encoding, InputColumn

PREDICTION, PROBABILITIES = "prediction", "probabilities"


class FileInput(NamedTuple):
    """
    Attributes:
        source: the table's column that it is made from. It is also the `name`, unless that is
            taken.
        shape: of one row.
    """

    name: str
    source: str
    kind: Literal["column", "fingerprint", "embedding", "array"]
    shape: tuple[int, ...] = (1,)
    column: InputColumn | None = None

    @property
    def dtype(self) -> type:
        return object if self.column and self.column.kind == "category" else float


def file_inputs(encoding: Encoding) -> list[FileInput]:
    inputs = [FileInput(c.name, c.name, "column", column=c) for c in encoding.columns]
    if embedding := encoding.embedding:
        sources = embedding.texts or [encoding.source_column or "path"]
        inputs += [FileInput(name, name, "embedding", (embedding.width,)) for name in sources]
    elif encoding.kind == "fingerprints" or encoding.fingerprint_radius is not None:
        name, bits = encoding.source_column or "smiles", encoding.shape[0] - encoding.width
        inputs.append(FileInput(name, name, "fingerprint", (bits,)))
    elif not inputs:
        inputs.append(FileInput("x", "x", "array", encoding.shape))
    taken = {"", PREDICTION, PROBABILITIES}  # ONNX has one set of names for inputs and outputs
    for position, one in enumerate(inputs):
        name = one.name.strip()
        while name in taken:
            name += "_input"
        taken.add(name)
        inputs[position] = one._replace(name=name)
    return inputs
