"""How raw inputs became `x`: plain data that a model stores, so that later inputs get the same.

The fields of these dataclasses are the keys in a model's file.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Protocol

import numpy as np

from domi_jax.core.types import EncoderLike

InputKind = Literal["images", "vectors", "fingerprints"]

MAX_UNKNOWN_TOKEN_SHARE = 0.1  # of texts, which an encoder's vocabulary may fail to read
MIDDLE_SUFFIX = "+middle"  # on an encoder's name, asks for `EncoderUsage.middle_layer`
_SAMPLED_ROWS_FOR_FILL = 20_000


@dataclass(frozen=True)
class InputColumn:
    """One column of a table, and the columns of `x` that stand for it.

    Attributes:
        categories: of a category, in the order of its one-hot columns.
        unit: what was written around a number, such as "%", "$" or "kg".
        span: of a date, the first and last moment seen, in days since 1970.
        cycles: of a date or time, those of "year", "week" and "day" that get a sine and a cosine.
        date_order: of a date such as 01/02/2024: "dmy", "mdy" or "ymd".
        fill: what replaces a missing value, for each of `parts`.
        date_mark: what stood between the parts of such a date.
        duration: whether the number is a typed duration, in days.
        offset: what is subtracted from a number that would lose its last digits in float32.
        codes: numbers such as 999 that were found to stand for a missing value.
        usual: the range of the ordinary numbers, by which codes are found in later rows, or None.
        flagged: whether a further column of `x` is 1 where this one's value is missing.
        ticked: whether a cell of this category lists several of the `categories`, as "1,3" does.
    """

    name: str
    kind: Literal["number", "category", "date", "time"] = "number"
    categories: tuple[str, ...] = ()
    unit: str = ""
    span: tuple[float, float] = (0.0, 1.0)
    cycles: tuple[str, ...] = ()
    date_order: str | None = None
    fill: tuple[float, ...] = ()
    flagged: bool = False
    date_mark: str | None = None
    offset: float = 0.0
    duration: bool = False
    codes: tuple[float, ...] = ()
    usual: tuple[float, float] | None = None
    ticked: bool = False

    @property
    def width(self) -> int:
        return len(self.categories) if self.kind == "category" else 1 + 2 * len(self.cycles)

    @property
    def parts(self) -> list[str]:
        """The names of its columns of `x`, without the flag of missing values."""
        if self.kind == "category":
            return [f"{self.name}={category}" for category in self.categories]
        waves = (f"{self.name}: {wave} of {c}" for c in self.cycles for wave in ("sine", "cosine"))
        return [self.name, *waves]


@dataclass(frozen=True)
class EncoderUsage:
    """How an encoder is used, beyond what its checksum covers.

    Attributes:
        whole_photo: it gets all of a photo, and not just the centre.
        prompt: what is put before each text.
        dimensions: how many of a vector's first numbers are kept; None keeps all.
        int8: its dense layers compute in 8 bits.
        middle_layer: its class token is followed by a middle layer's patches, pooled over each
            quarter of the photo. They say what lies where, which the token has largely forgotten.
    """

    whole_photo: bool = False
    prompt: str = ""
    dimensions: int | None = None
    int8: bool = False
    middle_layer: bool = False

    def block_widths(self, width: int) -> list[int]:
        """Of the parts of a vector that each count as an embedding of their own."""
        return [width // 5, width - width // 5] if self.middle_layer else [width]

    @property
    def digest_suffix(self) -> str:
        """The usage as text to be hashed. It omits defaults, so a new field changes no digest."""
        return "".join(f" {name}={value!r}" for name, value in asdict(self).items() if value)


@dataclass(frozen=True)
class Embedding:
    """The encoder whose vectors end each row of `x`.

    Attributes:
        encoder: a hub name, a folder, or the name of a user's function.
        checksum: of its weights and its preprocessing, or of a function's code.
        width: of one vector.
        texts: the columns that each gave a vector. Without any, a photo gave it.
        photo_shape: the shape in which photos are read for it.
        own: whether the encoder is a user's function.
        most_lost: the share of new texts that may be lost in unknown tokens.
        probe_texts, probe_sketch: what shows whether a user's function is still the same; see
            `encoders/user_function.py`.
        parts: of several encoders side by side, the record of each.
        given: the function or the folder that the user gave in this process. It is not stored.
    """

    encoder: str
    revision: str | None
    checksum: str
    width: int
    texts: tuple[str, ...] = ()
    photo_shape: tuple[int, ...] = ()
    own: bool = False
    usage: EncoderUsage = EncoderUsage()
    most_lost: float = MAX_UNKNOWN_TOKEN_SHARE
    probe_texts: tuple[str, ...] = ()
    probe_sketch: tuple[float, ...] = ()
    parts: tuple["Embedding", ...] = ()
    given: EncoderLike | None = field(default=None, compare=False, repr=False)

    @property
    def names(self) -> tuple[str, ...]:
        """What each vector was made from."""
        return self.texts or ("photo",)

    @property
    def block_widths(self) -> list[int]:
        """Of the parts of one vector that each count as an embedding of their own."""
        return [w for part in self.parts or [self] for w in part.usage.block_widths(part.width)]

    @property
    def encoder_names(self) -> list[str]:
        """What to give as `encoder` for such vectors."""
        parts = self.parts or [self]
        return [part.encoder + MIDDLE_SUFFIX * part.usage.middle_layer for part in parts]

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "Embedding":
        usage = EncoderUsage(**document["usage"])
        parts = tuple(map(cls.from_document, document.get("parts", ())))
        return cls(**_with_tuples({**document, "usage": usage, "parts": parts}))


class EarlierReader(Protocol):
    """Reads new rows as they were read for a model of the format `version`.

    `legacy.readers.versions.LegacyReader` implements it, with types that this layer cannot import.
    """

    @property
    def version(self) -> int: ...

    def open(self, path: Any, request: Any) -> Any:
        """In place of `open_source`."""

    def conform(self, data: Any, trained: "Encoding", role: str) -> tuple[Any, "Encoding"]:
        """Data that was read today as the model needs it, and the encoding to give it then."""


@dataclass(frozen=True)
class Encoding:
    """What a row of `x` means.

    Attributes:
        shape: of one row.
        columns: a table's input columns, which come before any fingerprint or embedding. Without
            them, inputs are matched by position.
        source_column: the column of SMILES or of image paths.
        domain_column, label_column, decimal: as they were in the table.
        grey_range: the values that became 0 and 255, in image files of more than 8 bits.
        pixel_range: the least and the greatest pixel that a network gets; uint8 gives (0, 1).
        fingerprint_radius: of the Morgan fingerprints, whose length is `shape`.
        array_offsets: without `columns`, what is subtracted from each column, or nothing.
        missing_values, exact_names: the options that it was read with.
        reader: for a model of an earlier release, which read files in another way.
    """

    kind: InputKind
    shape: tuple[int, ...]
    columns: tuple[InputColumn, ...] = ()
    source_column: str | None = None
    domain_column: str | None = None
    label_column: str | None = None
    decimal: str | None = None
    grey_range: tuple[float, float] | None = None
    pixel_range: tuple[float, float] | None = None
    fingerprint_radius: int | None = None
    embedding: Embedding | None = None
    array_offsets: tuple[float, ...] = ()
    missing_values: tuple[str, ...] = ()
    exact_names: bool = False
    reader: EarlierReader | None = None

    @property
    def feature_names(self) -> list[str]:
        names = []
        for column in self.columns:
            names += (
                [*column.parts, f"{column.name} is missing"] if column.flagged else column.parts
            )
        if embedding := self.embedding:
            names += [f"{name}[{i}]" for name in embedding.names for i in range(embedding.width)]
        return names

    @property
    def embedding_numbers(self) -> np.ndarray | None:
        """For each column of `x`, the number of its embedding from 1, or 0; None without any."""
        if (embedding := self.embedding) is None:
            return None
        widths = [self.width, *embedding.block_widths * len(embedding.names)]
        return np.repeat(np.arange(len(widths)), widths)

    @property
    def photo_encoding(self) -> "Encoding":
        """The encoding of the photos before they were embedded; if none were, this one."""
        if (embedding := self.embedding) is None or embedding.texts:
            return self
        return replace(self, kind="images", shape=embedding.photo_shape, embedding=None)

    def with_encoder(self, given: EncoderLike | None) -> "Encoding":
        """This encoding with its encoder at `given`, or with None, under its stored name."""
        return replace(self, embedding=self.embedding and replace(self.embedding, given=given))

    @property
    def width(self) -> int:
        """The width of the part of a row that stands for `columns`."""
        return sum(column.width + column.flagged for column in self.columns)

    @property
    def offsets(self) -> dict[int, float]:
        """By column of `x`, what was subtracted so that float32 keeps its last digits."""
        named = ((place.start, column.offset) for column, place in self.places())
        return {i: offset for i, offset in (*enumerate(self.array_offsets), *named) if offset}

    def places(self) -> Iterator[tuple[InputColumn, slice]]:
        """Each column, and the slice of a row that holds its parts. A flag follows the slice."""
        start = 0
        for column in self.columns:
            stop = start + column.width
            yield column, slice(start, stop)
            start = stop + column.flagged

    def fitted(self, x: np.ndarray, rows: np.ndarray) -> "Encoding":
        """This encoding with the medians of `x[rows]` as fill values."""
        # A complete column needs a fill value only for later files, so a sample will do.
        sample = rows[:: -(-len(rows) // _SAMPLED_ROWS_FOR_FILL)]
        medians, columns = _medians(x.T[:, sample]), []
        for column, place in self.places():
            fill = medians[place]
            if column.flagged:
                known = rows[x[:, place.stop][rows] == 0]
                parts = np.array([part[known] for part in x.T[place]])
                fill = _medians(parts) if len(known) else [0.0] * len(fill)
            columns.append(
                column if column.kind == "category" else replace(column, fill=tuple(fill))
            )
        return replace(self, columns=tuple(columns))

    def filled(self, x: np.ndarray, blank: bool = False) -> np.ndarray:
        """`x` with its missing values filled as this encoding says, or with zeros if `blank`."""
        if not any(column.flagged for column in self.columns):
            return x
        self.fill_in(x := x.copy("K"), blank)
        return x

    def fill_in(self, x: np.ndarray, blank: bool = False) -> None:
        """As `filled`, but it changes `x`."""
        for column, place in self.places():
            if column.flagged:
                x[np.flatnonzero(x[:, place.stop] == 1), place] = 0 if blank else column.fill

    def same_columns(self, other: "Encoding") -> bool:
        """Whether the two differ at most in fill values, and in `other`'s wider usual ranges."""

        def is_same(mine: InputColumn, theirs: InputColumn) -> bool:
            if mine.usual and theirs.usual:
                low, high = min(mine.usual[0], theirs.usual[0]), max(mine.usual[1], theirs.usual[1])
                mine = replace(mine, usual=(low, high))
            return replace(mine, fill=()) == replace(theirs, fill=())

        return len(self.columns) == len(other.columns) and all(
            map(is_same, self.columns, other.columns)
        )

    def document(self) -> dict[str, Any]:
        plain = asdict(replace(self.with_encoder(None), reader=None))
        return plain | {"reader": self.reader and self.reader.version}

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "Encoding":
        """The reverse of `document`, after JSON has turned tuples into lists."""
        columns = tuple(InputColumn(**_with_tuples(column)) for column in document["columns"])
        if embedding := document.get("embedding"):
            embedding = Embedding.from_document(embedding)
        return cls(**_with_tuples({**document, "columns": columns, "embedding": embedding}))


def _medians(values: np.ndarray) -> list[float]:
    """Of each row. NumPy sorts several times sooner than `np.median` finds the middle."""
    count = values.shape[1]
    return np.sort(values)[:, (count - 1) // 2 : count // 2 + 1].mean(1).tolist()


def _with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}
