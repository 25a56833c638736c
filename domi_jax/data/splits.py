"""The training data of a call, with its validation and test sets."""

from dataclasses import replace
from typing import Any

from domi_jax.core.data import DataLike, DomainData, Splits
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.options import changed_options
from domi_jax.core.progress import Progress, notices, without_notices
from domi_jax.data.loading import check_readable, load_splits
from domi_jax.data.new_inputs import read_like
from domi_jax.data.options import LoadOptions
from domi_jax.data.recoding import refitted


def read_splits(
    data: DataLike | Splits,
    validation: DataLike | None,
    test: DataLike | None,
    reading: LoadOptions,
    progress: Progress,
) -> Splits:
    """The user's `validation` and `test` take the place of a format's own."""
    sources = {"validation": validation, "test": test}
    given = {role: source for role, source in sources.items() if source is not None}
    if isinstance(data, DomainData | Splits):
        reading.allow_only((), "data that is already read")
        for name in changed_options(reading):
            if name in ("encoder", "label_sheets"):
                raise DomiError(f"{keyword(name)} does not apply to data that is already read")
            if not given:
                notices.warning("%s has no effect on data that is already read.", keyword(name))
        splits = data if isinstance(data, Splits) else Splits(data, None, None, "the given data")
    else:
        check_readable(data)
        splits = load_splits(data, reading, progress=progress)
    how: dict[str, Any] = {"labels": True, "options": reading, "progress": progress}
    parts: dict[str, Any] = {r: read_like(s, splits.train, role=r, **how) for r, s in given.items()}
    return replace(splits, **parts)


def with_training_encoding(splits: Splits) -> Splits:
    """Splits that were cut from one table, all encoded as the training rows alone suggest.

    Otherwise the held-out rows would have had a say in the categories and the filled-in values.
    """
    with without_notices():  # they would repeat for every seed
        train = refitted(splits.train)
        validation, test = (
            read_like(part, train, labels=True) if part and train.encoding.columns else part
            for part in (splits.validation, splits.test)
        )
    return replace(splits, train=train, validation=validation, test=test)
