"""`load` and `load_splits`: what all readers share."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Unpack

from domi_jax.core.data import DataLike, DomainData, Splits
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError, check_choice, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.formatting import listed
from domi_jax.core.options import changed_options, options_among
from domi_jax.core.progress import Progress, silent
from domi_jax.core.types import EncoderLike, Frame, is_frame
from domi_jax.data.bad_rows import one_line
from domi_jax.data.embedded import embedded, encoder_for
from domi_jax.data.options import LoadOptions, RareLoadKeywords
from domi_jax.data.reading import Reading, Source, Trained
from domi_jax.data.sources import name_of, open_source
from domi_jax.data.tables.columns import Cells
from domi_jax.data.tables.roles import read_table

# What the formats call their official validation and test sets, which hold unseen domains.
_OTHER_NAMES = {"validation": ("val", "ood_val", "valid", "dev"), "test": ("ood_test",)}
_AS_IN_OPTIONS: Any = ...


def load(
    path: PathLike | Frame,
    options: LoadOptions | None = None,
    *,
    domain_column: str | None = _AS_IN_OPTIONS,
    label_column: str | None = _AS_IN_OPTIONS,
    feature_columns: Sequence[str] | None = _AS_IN_OPTIONS,
    task: str | None = _AS_IN_OPTIONS,
    image_size: int | None = _AS_IN_OPTIONS,
    skip_bad: bool = _AS_IN_OPTIONS,
    encoder: EncoderLike | None = _AS_IN_OPTIONS,
    split: str = "train",
    like: Trained | None = None,
    progress: Progress = silent,
    **settings: Unpack[RareLoadKeywords],
) -> DomainData:
    """Read an image folder, a table, an .npz file, camera traps, DrugOOD or "tfds:NAME".

    Args:
        path: the file or folder, or a data frame. A campaign's folder stands for its data, its
            options and its labels.
        options: how to read it. Its fields also work as keywords, which then come first.
        domain_column, label_column: if they are not named "domain" and "label".
        feature_columns: the inputs, by name or pattern. By default all other columns but IDs.
        task: "classification" or "regression". By default the labels decide.
        image_size: resize images to this side.
        skip_bad: list bad rows and go on without them.
        encoder: turns photos or text into vectors: "dinov2", "minilm", a hub name, a folder, or
            a function of a list of texts or of uint8 photos `[n, h, w, 3]`.
        split: "train", "validation", "test" or the format's own name, if it has splits.
        like: the training data, or a trained model. The result gets its columns, categories,
            fill values and image shape.
        label_sheets: campaigns' folders, or filled sheets. Their labels join the data's own.
        progress: told how far the checking and the embedding have come.
        **settings: rarer ones; see docs/formats.md.

    Example:
        >>> import pandas as pd
        >>> import domi_jax as domi
        >>> visits = {"site": ["a", "a", "b"], "age": [31, 58, 44], "label": ["ill", "well", "ill"]}
        >>> domi.load(pd.DataFrame(visits), domain_column="site")
        DomainData(3 rows of shape (1,), 2 domains, 2 classes)
    """
    named = options_among(locals(), LoadOptions)
    given = {name: value for name, value in named.items() if value is not _AS_IN_OPTIONS}
    return read_source(path, reading_for(options, like, progress, given | settings), split)


def as_data(source: DataLike, options: LoadOptions, progress: Progress) -> DomainData:
    """Data as it is, and a path or a data frame loaded."""
    if isinstance(source, DomainData):
        if given := list(changed_options(options)):
            raise DomiError(f"{keyword(given[0])} does not apply to data that is already read")
        return source
    check_readable(source)
    return load(source, options, progress=progress)


def check_readable(source: object) -> None:
    if not (isinstance(source, str | os.PathLike) or is_frame(source)):
        kind = type(source).__name__
        raise DomiError(f"data must be a DomainData, a path or a data frame, not {kind}")


def load_splits(
    path: PathLike | Frame,
    options: LoadOptions | None = None,
    *,
    like: Trained | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Splits:
    """As `load`, with the official validation and test sets, or None where there are none."""
    path, reading = _for_campaign(path, reading_for(options, like, progress, settings))
    with file_errors(path):
        source = _open(path, reading)
        train = read_split(path, source, "train", reading)
        options = replace(reading.options, label_sheets=None)
        alike = replace(reading, options=options, like=train, encoding=train.encoding)
        validation, test = (
            read_split(path, source, split, alike) if _own_name(source, split) else None
            for split in ("validation", "test")
        )
    # Some data sets withhold the labels of their test set, which then cannot score anything.
    validation, test = (
        None if part is not None and part.y is None and train.y is not None else part
        for part in (validation, test)
    )
    return Splits(train, validation, test, source.description)


def reading_for(
    options: LoadOptions | None, like: Any, progress: Progress, settings: dict[str, Any]
) -> Reading:
    if not isinstance(options, LoadOptions | None):
        raise DomiError(f"options must be a LoadOptions, not {options!r}")
    for name in settings:
        check_choice("option", name, (field.name for field in fields(LoadOptions)))
    encoding = getattr(like, "encoding", like)
    if not isinstance(encoding, Encoding | None):
        raise DomiError(f"like must be data or a trained model, not a {type(like).__name__}")
    return Reading(
        replace(options or LoadOptions(), **settings),
        progress,
        encoding,
        None if like is encoding else like,
    )


def read_source(path: Any, reading: Reading, split: str = "train") -> DomainData:
    path, reading = _for_campaign(path, reading)
    with file_errors(path):
        return read_split(path, _open(path, reading), split, reading)


def read_before_sheets(path: Any, reading: Reading, split: str = "train") -> DomainData:
    """Without the labels of its `label_sheets`, but with the cells that those need."""
    with file_errors(path):
        return _read_split(path, _open(path, reading), split, reading)


def _for_campaign(path: Any, reading: Reading) -> tuple[Any, Reading]:
    from domi_jax.campaign.folder import expand_campaign

    source, options = expand_campaign(path, reading.options)
    if source is not path:
        if reading.encoding is not None and reading.encoding.embedding is None:
            options = replace(options, encoder=None, text_columns=None)  # a model that had none
        reading = replace(reading, needs="inputs" if reading.needs == "inputs" else "domains")
    return source, replace(reading, options=options)


def read_opened(
    place: str, read: Callable[[Reading], DomainData | Cells], reading: Reading
) -> DomainData:
    """What one split's reader gives, through the encoder if there is one."""
    trained = reading.encoding
    if (encoder := encoder_for(reading)) is not None:
        reading = replace(reading, encoder=encoder, encoding=trained and trained.photo_encoding)
    found = read(reading)
    data = read_table(found, reading) if isinstance(found, Cells) else found
    if isinstance(found, Cells) and reading.options.label_sheets and data.provenance:
        data.provenance = data.provenance._replace(table=found)
    if encoder is not None:
        data = embedded(data, reading, trained, place)
    if trained is not None:
        check_shape(place, data.x.shape[1:], trained)
    return data


def check_shape(place: str, shape: tuple[int, ...], trained: Encoding) -> None:
    if shape != trained.shape:
        raise DomiError(
            f"{place} has rows of shape {shape}, but the training data's are {trained.shape}"
        )


@contextmanager
def file_errors(path: Any) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = error.filename or name_of(path)
        raise DomiError(f"cannot read {place}: {one_line(error)}") from error
    except MemoryError as error:
        raise DomiError(f"{name_of(path)} does not fit in this machine's memory") from error


def _open(path: Any, reading: Reading) -> Source:
    reader = reading.known.reader
    return reader.open(path, reading) if reader else open_source(path, reading)


def _own_name(source: Source, split: str) -> str | None:
    names = (split, *_OTHER_NAMES.get(split, ()))
    return next((name for name in names if name in source.splits), None)


def read_split(path: Any, source: Source, split: str, reading: Reading) -> DomainData:
    data = _read_split(path, source, split, reading)
    if reading.options.label_sheets is None or reading.needs != "domains":
        return data
    from domi_jax.loading.campaigns import with_campaign_labels  # sheets are read as tables

    return with_campaign_labels(data, reading.options, reading.progress)


def _read_split(path: Any, source: Source, split: str, reading: Reading) -> DomainData:
    name = _own_name(source, split)
    if name is None:
        splits = listed(source.splits) or "none"
        raise DomiError(f"{name_of(path)} has no split {split!r}; it has {splits}")
    data = read_opened(name_of(path), source.splits[name], reading)
    as_given = is_frame(path) or str(path).startswith("tfds:")
    data.place = name_of(path) if as_given else Path(path).expanduser().resolve().name
    lasting = path if as_given else Path(path).expanduser().absolute()
    call = lasting, replace(reading, progress=silent), split
    data.provenance = data.provenance and data.provenance._replace(call=call)
    return data
