"""From a table to data: which columns are the domain, the label and the inputs."""

import unicodedata
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from domi_jax.core.data import LazyRows
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import notices
from domi_jax.data.bad_rows import listed, quoted
from domi_jax.data.images.paths import as_on_disk, looks_like_paths
from domi_jax.data.images.rows import check_images, open_file
from domi_jax.data.loaded import Encoding, Kind, LoadedData, Reading
from domi_jax.data.molecules import fingerprints
from domi_jax.data.tables import features
from domi_jax.data.tables.columns import Cells, as_integers, column_key, notice_lookalikes

NAME_OPTIONS = ("domain_column", "label_column")
MAX_NAME_LENGTH = 500


class NamedRows:
    """A table with its domains and labels read, waiting for its inputs."""

    def __init__(self, table: Cells, reading: Reading) -> None:
        self.table, self.reading = table, reading
        options, like = reading.options, reading.like
        domain = table.require(options.domain_column or "domain", "--domain-column")
        if options.label_column:
            label: str | None = table.require(options.label_column, "--label-column")
        elif (label := table.find("label")) is None:
            notices.warning(
                "%s has no 'label' column, so no labels; see --label-column", table.place
            )
        if label == domain:
            raise DomiError(f"{table.place}: {quoted(domain)} cannot be both domain and label")
        self.others = [name for name in table.columns if name not in (domain, label)]
        self._domain = _names(table, domain, None if like is None else like.domain)
        self._y = None if label is None else _names(table, label, None if like is None else like.y)

    def offered(self) -> list[str]:
        """The columns that may be inputs."""
        patterns = self.reading.options.feature_columns
        if patterns is None:
            return self.others
        matched = self.table.matching(patterns, "--feature-columns")
        named = {self.table.find(pattern) for pattern in patterns}
        if clash := [name for name in matched if name in named and name not in self.others]:
            raise DomiError(f"--feature-columns names the domain or the label: {listed(clash)}")
        allowed = set(self.others)
        return [name for name in matched if name in allowed]

    def with_image_files(self, column: str, root: Path) -> LoadedData:
        paths = as_on_disk(root, self.table.text(column))
        images = check_images(
            partial(open_file, root.absolute()), paths, self.table.bad, self.reading
        )
        data = self.with_rows(images, "images")
        data.origins, data.origin_name = np.array(paths, object)[self._good], "path"
        return data

    def with_molecules(self, column: str) -> LoadedData:
        rows = fingerprints(self.table.text(column), self.table.bad, self.reading.progress)
        return self.with_rows(rows, "fingerprints")

    def with_features(self, offered: list[str]) -> LoadedData:
        table, options = self.table, self.reading.options
        known = getattr(self.reading.like, "encoding", None)
        if known:
            columns = {
                table.require(name, "the training data"): categories is None
                for name, categories in known.items()
            }
        else:
            columns = features.choose_columns(table, offered, options)
        numeric = [name for name, is_numeric in columns.items() if is_numeric]
        numbers = features.read_numbers(table, numeric, options.decimal)
        x, encoding = features.encode(table, list(columns), numbers, self._good, known)
        return self._finished(x, "vectors", encoding)

    def with_rows(self, x: np.ndarray | LazyRows, kind: Kind) -> LoadedData:
        """The data, given an input for every row of the table."""
        if len(self._good) < len(x):
            x = x.subset(self._good) if isinstance(x, LazyRows) else x[self._good]
        return self._finished(x, kind, None)

    @cached_property
    def _good(self) -> np.ndarray:
        """The rows to keep. Ask only once every fault is known."""
        return self.table.bad.settle(self.reading.options.skip_bad)

    def _finished(
        self, x: np.ndarray | LazyRows, kind: Kind, encoding: Encoding | None
    ) -> LoadedData:
        return LoadedData(
            x,
            None if self._y is None else self._y[self._good],
            self._domain[self._good],
            kind=kind,
            origins=self.table.bad.origins[self._good],
            origin_name=self.table.bad.unit,
            encoding=encoding,
            skipped=self.table.bad.lines(),
        )


def read_table(table: Cells, reading: Reading) -> LoadedData:
    """The inputs are a column of image paths if there is one, else of SMILES, else features."""
    options, rows = reading.options, NamedRows(table, reading)
    offered = rows.offered()
    several_named = options.feature_columns is not None and len(offered) > 1
    paths, smiles = [], []
    if options.smiles_column:
        smiles = [table.require(options.smiles_column, "--smiles-column")]
    elif not several_named and not getattr(reading.like, "encoding", None):
        texts = {name: cells for name in offered if isinstance(cells := table.columns[name], list)}
        paths = [name for name, cells in texts.items() if looks_like_paths(cells)]
        smiles = [
            name for name in texts if "smiles" in column_key(name) and not features.is_id_name(name)
        ]
    if not paths and not smiles:
        allowed = ("feature_columns", "categorical_columns", "decimal")
        options.allow_only((*NAME_OPTIONS, *allowed), "a table without image paths")
        return rows.with_features(offered)

    column, *rivals = paths + smiles
    if rivals:
        raise DomiError(
            f"{table.place}: the inputs could be any of {listed(paths + smiles)}; name one with "
            "--feature-columns"
        )
    if unused := [name for name in offered if name != column]:
        notices.info(
            "%s: the inputs are in %s; unused: %s; --feature-columns overrides",
            *(table.place, quoted(column), listed(unused, 5)),
        )
    if smiles:
        options.allow_only((*NAME_OPTIONS, "feature_columns", "smiles_column"), "molecules")
        return rows.with_molecules(column)
    options.allow_only((*NAME_OPTIONS, "feature_columns", "image_root", "image_size"), "images")
    return rows.with_image_files(column, Path(options.image_root or table.folder).expanduser())


def _names(table: Cells, name: str, like: np.ndarray | None) -> np.ndarray:
    """Text stays as typed and typed numbers stay numbers, unless `like` has the other kind."""
    column = table.columns[name]
    if like is not None and like.dtype.kind in "iuU":
        column = table.text(name) if like.dtype.kind == "U" else as_integers(table.text(name))
    if isinstance(column, list):
        empty = np.array([not cell for cell in column])
        for row in (row for row, cell in enumerate(column) if len(cell) > MAX_NAME_LENGTH):
            table.bad.add(row, f"{quoted(name)} is over {MAX_NAME_LENGTH} characters long")
        names = np.array([unicodedata.normalize("NFC", cell[:MAX_NAME_LENGTH]) for cell in column])
        notice_lookalikes(f"{table.place}: column {quoted(name)}", set(names.tolist()))
    else:
        empty, names = np.ma.getmaskarray(column) | ~np.isfinite(column.data), column.data
    for row in np.flatnonzero(empty).tolist():
        table.bad.add(row, f"{quoted(name)} is empty")
    return names
