"""The data of `train(spurious=)`: with the named inputs given up, and with them kept."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from domi_jax.core.data import DataLike, DomainData, Splits
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import quoted
from domi_jax.core.progress import Progress, notices, without_notices
from domi_jax.core.spurious import Spurious
from domi_jax.core.types import NamedInputs
from domi_jax.data.options import LoadOptions
from domi_jax.data.spurious import with_spurious
from domi_jax.loading.new_rows import read_like


class Shortcut(NamedTuple):
    """Each part of the data has its `spurious` set, if it has the values.

    Attributes:
        kept: for the model to compare with. Held-out data that lacks a named input is left out.
        remarks: if the validation data was put aside, why.
    """

    names: tuple[str, ...]
    given_up: Splits
    kept: Splits
    remarks: tuple[str, ...]

    @classmethod
    def of(
        cls,
        loaded: Splits,
        named: NamedInputs,
        validation: DataLike | None,
        test: DataLike | None,
        options: LoadOptions,
        progress: Progress,
        picks_epoch: bool,
    ) -> Self:
        """A given `validation` or `test` replaces that of the `loaded` data."""
        train = with_spurious(loaded.train, named)
        assert train.spurious is not None
        names = train.spurious.names
        _check_values(train.spurious, train, lost_input=train.x is not loaded.train.x)

        def read(source: DataLike, like: DomainData, role: str) -> DomainData:
            return read_like(
                source, like, labels=True, role=role, options=options, progress=progress
            )

        def both(source: DataLike | None, role: str) -> tuple[DomainData | None, DomainData | None]:
            if source is None:
                return None, None
            try:
                whole = read(source, loaded.train, role)
            except DomiError:  # it need not have the named inputs
                return read(source, train, role), None
            reduced = whole.with_inputs(whole.x, whole.encoding)
            reduced.spurious = None
            with suppress(DomiError):
                reduced = with_spurious(whole, names)
            with without_notices():
                return read_like(reduced, train, labels=True, role=role), _like(whole, reduced)

        validations = both(loaded.validation if validation is None else validation, "validation")
        tests, remarks = both(loaded.test if test is None else test, "test"), tuple[str, ...]()
        if picks_epoch and validations[0] is not None and validations[0].spurious is None:
            remarks = (
                f"The validation data lacks the values of {keyword('spurious')}, so it would have "
                "picked an epoch that takes the shortcut. Training rows were held out instead"
                + (", and it is scored as the test data." if tests[0] is None else "."),
            )
            validations, tests = (None, None), validations if tests[0] is None else tests
        trains = train, _like(loaded.train, train)
        given_up, kept = (
            replace(loaded, train=each, validation=validation, test=test)
            for each, validation, test in zip(trains, validations, tests, strict=True)
        )
        return cls(names, given_up, kept, remarks)


def _check_values(spurious: Spurious, data: DomainData, lost_input: bool) -> None:
    """The model learns what gives the values away from the rows that go against them."""
    name = quoted(spurious.groups.name)
    if len(np.unique(spurious.groups.ids[data.labelled])) < 2:
        notices.warning("%s is the same in all labelled rows.", name)
    elif spurious.is_label:
        cause = (
            f"{name} tells the label of every labelled row, so what gives it away cannot be told "
            "from what tells the label"
        )
        if not lost_input:
            raise DomiError(f"{keyword('spurious')}: {cause}; label rows that go against it")
        notices.warning("%s. It is only left out of the inputs.", cause)


def _like(whole: DomainData, reduced: DomainData) -> DomainData:
    """`whole` with the spurious values of the same rows."""
    whole = whole.with_inputs(whole.x, whole.encoding)
    whole.spurious = reduced.spurious
    return whole
