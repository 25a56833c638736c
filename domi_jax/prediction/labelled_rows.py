"""Reads the labelled rows on which a finished model is judged."""

from domi_jax.core.data import DataLike, DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.labels import warn_of_unknown_classes
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions
from domi_jax.loading.api import load
from domi_jax.loading.new_rows import read_like
from domi_jax.training.result import Result


def read_labelled(
    data: DataLike, result: Result, reading: LoadOptions, split: str, progress: Progress
) -> tuple[DomainData, DomainData]:
    """The rows in the model's encoding, and the same rows with all that a user may name.

    The two differ for data that was read before, which may lose columns and categories.
    """
    if reading.label_sheets is not None and not isinstance(data, DomainData):
        data, reading = load(data, reading, like=result, progress=progress), LoadOptions()
    rows = read_like(
        data,
        result,
        labels=True,
        role="the data",
        any_size=result.model.takes_any_image_size,
        options=reading,
        split=split,
        progress=progress,
    )
    warn_of_unknown_classes("The data", rows.class_names, result.class_names)
    if result.class_names and not set(rows.class_names) & set(result.class_names):
        raise DomiError(
            f"the data shares no label with the model: it has {rows.class_names[:3]}, and the "
            f"model has {result.class_names[:3]}"
        )
    return rows, data if isinstance(data, DomainData) else rows
