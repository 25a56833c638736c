"""`load` and `load_splits`: the readers of `data`, plus the labels that campaigns hold."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from types import EllipsisType
from typing import Any, Unpack

from domi_jax.campaign.folder import expand_campaign
from domi_jax.core.data import DataLike, DomainData, Splits
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError, check_choice, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.options import changed_options, options_among
from domi_jax.core.progress import Progress, silent
from domi_jax.core.types import EncoderLike, Frame, is_frame
from domi_jax.data.conforming import conform_labels
from domi_jax.data.options import LoadKeywords, LoadOptions, RareLoadKeywords
from domi_jax.data.reading import DataOrModel, ReadRequest
from domi_jax.data.sources import file_errors, open_for, read_source, read_split
from domi_jax.loading.campaign_columns import with_campaign_columns
from domi_jax.loading.campaigns import apply_campaign


def load(
    path: PathLike | Frame,
    options: LoadOptions | None = None,
    *,
    domain_column: str | EllipsisType | None = ...,
    label_column: str | EllipsisType | None = ...,
    feature_columns: Sequence[str] | EllipsisType | None = ...,
    task: str | EllipsisType | None = ...,
    image_size: int | EllipsisType | None = ...,
    skip_bad: bool | EllipsisType = ...,
    encoder: EncoderLike | EllipsisType | None = ...,
    split: str = "train",
    like: DataOrModel | None = None,
    progress: Progress = silent,
    **settings: Unpack[RareLoadKeywords],
) -> DomainData:
    """Read an image folder, a table, an .npz file, camera traps, DrugOOD or "tfds:NAME".

    Args:
        path: the file or folder, or a data frame. A campaign's folder stands for its data, its
            options and its labels.
        options: how to read it. Its fields also work as keywords, which override it. A keyword
            left at `...` keeps the value in `options`.
        domain_column, label_column: if they are not named "domain" and "label".
        feature_columns: the inputs, by name or pattern. By default all other columns but IDs.
        task: "classification" or "regression". By default the labels decide.
        image_size: resize images to this side.
        skip_bad: list bad rows and go on without them.
        encoder: turns photos or text into vectors: "vision", "minilm", a hub name, a folder, or
            a function of a list of texts or of uint8 photos `[n, h, w, 3]`. The vectors of a list
            of encoders stand side by side, and each counts as much as another.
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
    keywords = options_among(locals(), LoadOptions)
    given = {name: value for name, value in keywords.items() if value is not ...}
    return read_with_campaigns(path, read_request(options, like, progress, given | settings), split)


def load_splits(
    path: PathLike | Frame,
    options: LoadOptions | None = None,
    *,
    like: DataOrModel | None = None,
    progress: Progress = silent,
    **settings: Unpack[LoadKeywords],
) -> Splits:
    """As `load`, with the official validation and test sets, or None where there are none."""
    path, request = _resolve_campaign(path, read_request(options, like, progress, settings))
    with file_errors(path):
        source = open_for(path, request)
        train = _with_sheet_labels(read_split(path, source, "train", request), request)
        without_sheets = replace(request.options, label_sheets=None)
        like_train = replace(request, options=without_sheets, like=train, encoding=train.encoding)

        def scorable_split(split: str) -> DomainData | None:
            if source.split_name(split) is None:
                return None
            data = read_split(path, source, split, like_train)
            labels_withheld = data.y is None and train.y is not None
            if labels_withheld:
                return None
            return conform_labels(data, train) if train.renames else data

        return Splits(
            train, scorable_split("validation"), scorable_split("test"), source.description
        )


def as_data(source: DataLike, options: LoadOptions, progress: Progress) -> DomainData:
    """Load a path or a data frame. A `DomainData` is returned unchanged."""
    if isinstance(source, DomainData):
        if given := list(changed_options(options)):
            raise DomiError(f"{keyword(given[0])} does not apply to data that is already read")
        return source
    return load(check_readable(source), options, progress=progress)


def check_readable(source: object) -> PathLike | Frame:
    """`source`, if it is something that `load` reads."""
    if isinstance(source, str | os.PathLike) or is_frame(source):
        return source
    kind = type(source).__name__
    raise DomiError(f"data must be a DomainData, a path or a data frame, not {kind}")


def read_request(
    options: LoadOptions | None,
    like: DataOrModel | Encoding | None,
    progress: Progress,
    settings: Mapping[str, Any],
) -> ReadRequest:
    """Check the arguments of a public call, and gather them. `settings` override `options`."""
    if not isinstance(options, LoadOptions | None):
        raise DomiError(f"options must be a LoadOptions, not {options!r}")
    for name in settings:
        check_choice("option", name, (field.name for field in fields(LoadOptions)))
    encoding = getattr(like, "encoding", like)
    if not isinstance(encoding, Encoding | None):
        raise DomiError(f"like must be data or a trained model, not a {type(like).__name__}")
    return ReadRequest(
        options=replace(options or LoadOptions(), **settings),
        progress=progress,
        encoding=encoding,
        like=None if isinstance(like, Encoding) else like,
    )


def read_with_campaigns(path: PathLike | Frame, request: ReadRequest, split: str) -> DomainData:
    """As `read_source`, but `path` may be a campaign's folder, and `label_sheets` are read."""
    path, request = _resolve_campaign(path, request)
    with file_errors(path):
        return _with_sheet_labels(read_source(path, request, split), request)


def _resolve_campaign(
    path: PathLike | Frame, request: ReadRequest
) -> tuple[PathLike | Frame, ReadRequest]:
    """Replace a campaign's folder by the data and the options that it remembers."""
    source, options = expand_campaign(path, request.options)
    if source is not path:
        if request.encoding is not None and request.encoding.embedding is None:
            # The model was trained without an encoder, so the campaign's must not be applied.
            options = replace(options, encoder=None, encoder_precision=None, text_columns=None)
        if request.needs == "labels":  # they come from the campaign, not from the data's file
            request = replace(request, needs="domains")
    return source, with_campaign_columns(replace(request, options=options))


def _with_sheet_labels(data: DomainData, request: ReadRequest) -> DomainData:
    if request.options.label_sheets is None or request.needs != "domains":
        return data
    campaign = apply_campaign(data, request.options, request.progress)
    campaign.check_agreement()
    return campaign.data
