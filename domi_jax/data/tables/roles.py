"""From a table to data: which columns are the domain, the label and the inputs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.core.arrays import RawTable
from domi_jax.core.data import ONE_DOMAIN, DomainData, Originals
from domi_jax.core.encoding import MAX_UNKNOWN_TOKEN_SHARE, Encoding
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted, joined, listed, quoted
from domi_jax.core.progress import notices
from domi_jax.core.rows import LazyRows, take_rows
from domi_jax.core.spellings import column_key
from domi_jax.data import molecules
from domi_jax.data.columns import column_types, matrix, parsing
from domi_jax.data.columns.cells import Cells, is_id_name, missing_column
from domi_jax.data.embedding import embed_texts, record_of
from domi_jax.data.images.paths import as_on_disk, in_folders, looks_like_paths
from domi_jax.data.images.rows import check_images, open_file
from domi_jax.data.reading import ReadRequest, data_from_good_rows
from domi_jax.data.tables import domains_and_labels as names
from domi_jax.data.tables.grid import without_total
from domi_jax.data.tables.side_columns import side_columns, unaccepted_rows
from domi_jax.data.tables.texts import text_columns
from domi_jax.encoders.base import Encoder

NAME_OPTIONS = ("domain_column", "label_column")
_FEATURE_OPTIONS = ("feature_columns", "categorical_columns", "decimal", "date_order")
_SCAFFOLD = "scaffold"
_FOLDER_NAMES = ("directory", "relativepath", "folder", "subfolder", "dir", "path", "filepath")


def expected_names(reading: ReadRequest) -> list[str]:
    """The names by which a header is known."""
    options, known = reading.options, reading.trained
    given = (options.smiles_column, known.source_column, known.domain_column, known.label_column)
    return [
        *(options.domain_column or "domain", options.label_column or "label", "smiles"),
        *filter(None, given),
        *(column.name for column in known.columns),
        *(known.embedding.texts if known.embedding else ()),
    ]


class NamedRows:
    """A table with its domain and label columns found, waiting for its inputs."""

    fit_column = staticmethod(matrix.fit_column)

    def __init__(self, table: Cells, reading: ReadRequest) -> None:
        self.table, self.reading = table, reading
        options, known = reading.options, reading.trained
        self.domain_column = self._find(options.domain_column, known.domain_column, "domain")
        self.label_column = self._find(options.label_column, known.label_column, "label")
        if self.label_column is not None and self.label_column == self.domain_column:
            raise DomiError(
                f"{table.place}: {quoted(self.label_column)} cannot be both domain and label"
            )
        self.others = [
            name for name in table.columns if name not in (self.domain_column, self.label_column)
        ]

    def _find(self, given: str | None, trained: str | None, default: str) -> str | None:
        candidates = [given] if given else [trained or default, default]
        return next(filter(None, map(self.table.find, candidates)), None)

    @cached_property
    def aside(self) -> dict[str, str]:
        """The columns that are inputs only if the user names them, each with the reason."""
        options = self.reading.options
        named = self.table.matching(options.categorical_columns or (), "categorical_columns")
        found = side_columns(self.table, [name for name in self.others if name not in named])
        rest = [name for name in self.others if name not in found and not is_id_name(name)]
        return found if rest else {}

    def offered(self) -> list[str]:
        """The columns that may be inputs."""
        patterns = self.reading.options.feature_columns
        if patterns is None:
            return [name for name in self.others if name not in self.aside]
        matched = self.table.matching(patterns, "feature_columns")
        named = {self.table.find(pattern) for pattern in patterns}
        if clash := [name for name in matched if name in named and name not in self.others]:
            raise DomiError(
                f"{keyword('feature_columns')} names the domain or the label: {listed(clash)}"
            )
        allowed = set(self.others)
        return [name for name in matched if name in allowed]

    def image_paths(self, column: str, root: Path) -> tuple[list[str], str | None]:
        """Also the column that holds their folders, if one does."""
        files = self.table.text(column)
        for name in self.table.columns:
            is_folder = name != column and column_key(name).replace("_", "") in _FOLDER_NAMES
            if is_folder and (paths := in_folders(root, self.table.text(name), files)):
                return paths, name
        return files, None

    def with_image_files(
        self, column: str, root: Path, paths: list[str] | None = None
    ) -> DomainData:
        """The `paths` are by default the cells of `column`."""
        self._read_names()
        paths = as_on_disk(root, paths or self.table.text(column))
        opener = partial(open_file, root.absolute())
        images = check_images(opener, paths, self.table.bad, self.reading)
        data = self._finished(self._kept(images), column)
        assert data.provenance is not None
        data.provenance = data.provenance._replace(origins=np.array(paths, object), unit="path")
        _tell_of_shared_files(self.table.place, data)
        return data

    def with_molecules(self, column: str, further: bool = False) -> DomainData:
        table, reading = self.table, self.reading
        trained_so = reading.trained.source_column and not reading.trained.domain_column
        by_scaffold = self.domain_column is None and (reading.needs != "inputs" or bool(trained_so))
        by_scaffold &= column_key(reading.options.domain_column or _SCAFFOLD) == _SCAFFOLD
        rows, scaffolds = molecules.read_molecules(
            table.text(column), table.bad, reading, by_scaffold
        )
        given_scaffolds = _SCAFFOLD in column_key(self.domain_column or "")
        self._read_names(scaffolds, molecules.NO_RING if given_scaffolds else "")
        if not further:
            return self._finished(self._kept(rows), column)
        x, encoding, exact = self._encoded([name for name in self.offered() if name != column])
        both = rows.subset(self._good).with_columns(x)
        own = replace(both.encoding(), columns=encoding.columns, decimal=encoding.decimal)
        return self._finished(both, column, own, exact)

    def with_features(self) -> DomainData:
        self._read_names()
        x, encoding, exact = self._encoded(self.offered())
        return self._finished(x, None, encoding, exact)

    def with_texts(self, encoder: Encoder) -> DomainData:
        """The table's other features, and then a vector for each column of text."""
        table, reading, known = self.table, self.reading, self.reading.encoding
        self._read_names()
        offered = self.offered()
        columns = text_columns(table, offered, reading)
        if clash := set(columns) - set(self.others):
            raise DomiError(
                f"{keyword('text_columns')} names the domain or the label: {listed(clash)}"
            )
        if known and not known.columns:
            x, encoding, exact = matrix.Encoded(np.empty((len(self._good), 0)), known, {})
        else:
            x, encoding, exact = self._encoded([n for n in offered if n not in columns], columns)
        texts = {name: np.array(table.text(name), object)[self._good] for name in columns}
        if not known:
            notices.info("%s: %s reads the text in %s", table.place, encoder.name, listed(columns))
        how = encoder, reading.options.cache, reading.progress
        most_lost = (
            known.embedding.most_lost if known and known.embedding else MAX_UNKNOWN_TOKEN_SHARE
        )
        vectors, digests = zip(
            *(
                embed_texts(
                    cells.tolist(), *how, f"{table.place}: column {quoted(name)}", most_lost
                )
                for name, cells in texts.items()
            ),
            strict=True,
        )
        x = np.hstack([x, *vectors], dtype=np.float32) if x.size or vectors[1:] else vectors[0]
        own = record_of(encoder, vectors[0].shape[1], known, texts)
        data = self._finished(x, None, replace(encoding, shape=x.shape[1:], embedding=own), exact)
        data.originals = Originals(np.hstack(digests), texts)
        return data

    def _encoded(self, offered: list[str], texts: Sequence[str] = ()) -> matrix.Encoded:
        options, known = self.reading.options, self.reading.encoding
        known, decimal = known if known and known.columns else None, None
        if not len(self.table.bad.good_rows()):
            self.table.bad.rows_to_keep(skip_bad=False)
        written = self.table.with_bad_rows_empty()
        table = written.with_declared_missing(options.missing_values)
        if known:
            parsed = parsing.parse_like(table, known, options)
        else:
            parsed, decimal = self.parse_columns(table, offered, optional=bool(texts))
        if self._y is not None and self.reading.needs == "domains" and not texts:
            _refuse_notes(written, self.label_column, parsed)
        found = matrix.encode(
            table, parsed, self._good, known, self.fit_column, options.exact_names
        )
        return found._replace(encoding=known or replace(found.encoding, decimal=decimal))

    def parse_columns(
        self, table: Cells, offered: list[str], optional: bool
    ) -> tuple[list[parsing.Parsed], str | None]:
        """Those of the `offered` columns that are inputs, and the table's decimal mark."""
        if self.reading.options.feature_columns is None and self.aside:
            reasons = [f"{quoted(name)} ({reason})" for name, reason in self.aside.items()]
            said = "%s: left out of the features: %s; %s overrides"
            notices.warning(said, table.place, joined(reasons), keyword("feature_columns"))
        return parsing.parse_training_columns(
            table, offered, self.reading.options, optional=optional
        )

    def labelled_table(self) -> Cells:
        """Without the labels that the table itself says are wrong."""
        if self.label_column is None or not (rows := set(unaccepted_rows(self.table))):
            return self.table
        said = "%s: %s without a label, as the answer there is 'reject' or 'ignore'"
        notices.warning(said, self.table.place, counted(len(rows), "row"))
        cells = enumerate(self.table.text(self.label_column))
        labels = ["" if row in rows else cell for row, cell in cells]
        return replace(self.table, columns=self.table.columns | {self.label_column: labels})

    def with_rows(self, x: np.ndarray | LazyRows) -> DomainData:
        """The data, given an input for every row of the table."""
        self._read_names()
        return self._finished(self._kept(x), None)

    def _read_names(self, domains: np.ndarray | None = None, if_empty: str = "") -> None:
        table, reading, options = self.table, self.reading, self.reading.options
        self._domains = np.full(len(table.bad.origins), ONE_DOMAIN) if domains is None else domains
        self._y: np.ndarray | None = None
        self._task = options.task
        if reading.needs == "inputs":
            if self.domain_column is not None:
                self._domains = names.domains_if_any(table, self.domain_column, if_empty)
            return
        if self.domain_column is not None:
            self._domains = names.read_domains(table, self.domain_column, reading, if_empty)
        elif domains is None and reading.needs == "domains":
            name = options.domain_column or "domain"
            raise missing_column(table.place, name, "domain_column", table.columns)
        if self.label_column is not None:
            self._y, self._task = names.read_labels(
                self.labelled_table(), self.label_column, reading
            )
        elif options.label_column or reading.needs == "labels":
            name = options.label_column or reading.trained.label_column or "label"
            raise missing_column(table.place, name, "label_column", table.columns)
        elif options.label_sheets is None:
            notices.warning(
                "%s has no 'label' column, so no labels; see %s",
                table.place,
                keyword("label_column"),
            )

    @cached_property
    def _good(self) -> np.ndarray:
        """The rows to keep. Ask only once every fault is known."""
        return self.table.bad.rows_to_keep(self.reading.options.skip_bad)

    def _kept(self, x: np.ndarray | LazyRows) -> np.ndarray | LazyRows:
        if len(self._good) == len(x):
            return x
        return take_rows(x, self._good)

    def _finished(
        self,
        x: np.ndarray | LazyRows,
        source_column: str | None,
        encoding: Encoding | None = None,
        exact: Any = (),
    ) -> DomainData:
        y = None if self._y is None else self._y[self._good]
        data = data_from_good_rows(
            self.table.bad, x, y, self._domains[self._good], self._task, self.reading
        )
        data.encoding = replace(
            encoding or data.encoding,
            source_column=source_column,
            domain_column=self.domain_column,
            label_column=self.label_column,
            missing_values=data.encoding.missing_values,
            exact_names=data.encoding.exact_names,
        )
        frame = _without(self.table.frame, {self.domain_column, self.label_column})
        data.raw = RawTable(
            np.arange(len(data)), {**data.raw.exact, **dict(exact)}, frame, self._good
        )
        sheets = self.reading.options.label_sheets is not None
        if self.reading.needs == "domains" and (sheets or not data.labelled.all()):
            data.provenance = data.provenance and data.provenance._replace(table=self.table)
        if not sheets:
            names.tell_unlabelled(self.table.place, data.labelled)
        return data


def read_table(table: Cells, reading: ReadRequest) -> DomainData:
    return read_inputs(NamedRows(without_total(table), reading))


def read_inputs(rows: NamedRows) -> DomainData:
    """The inputs are a column of image paths if there is one, else of SMILES, else features."""
    table, reading, options = rows.table, rows.reading, rows.reading.options
    encoder, stored = reading.encoder, reading.trained.embedding
    for_text = encoder is not None and (encoder.reads == "text" or options.text_columns or stored)
    paths, smiles = ([], []) if for_text else _input_columns(rows)
    if encoder is not None and not paths:
        if encoder.reads == "photos":
            raise DomiError(
                f"{encoder.name} reads photos, and the inputs of {table.place} are not one column "
                f"of image paths; for text, give {keyword('encoder', 'minilm')}"
            )
        options.allow_only((*NAME_OPTIONS, *_FEATURE_OPTIONS, "text_columns"), "a table of text")
        return rows.with_texts(encoder)
    if not paths and not smiles:
        options.allow_only((*NAME_OPTIONS, *_FEATURE_OPTIONS), "a table without image paths")
        return rows.with_features()

    column, *rivals = paths + smiles
    if rivals:
        raise DomiError(
            f"{table.place}: the inputs could be any of {listed(paths + smiles)}; name one with "
            + keyword("feature_columns")
        )
    root = Path(options.image_root or table.folder).expanduser()
    files, folder = rows.image_paths(column, root) if paths else ([], None)
    unused = [] if reading.encoding else [n for n in rows.offered() if n not in (column, folder)]
    asked = unused and options.feature_columns
    if smiles and (asked or reading.trained.columns):
        options.allow_only((*NAME_OPTIONS, *_FEATURE_OPTIONS, "smiles_column"), "molecules")
        return rows.with_molecules(column, further=True)
    if unused:
        remedy = "can name them beside it" if smiles else "overrides"
        notices.info(
            "%s: the inputs are in %s; unused: %s; %s %s",
            *(table.place, quoted(column), listed(unused, 5), keyword("feature_columns"), remedy),
        )
    common = (*NAME_OPTIONS, "feature_columns", "decimal")
    if smiles:
        options.allow_only((*common, "smiles_column"), "molecules")
        return rows.with_molecules(column)
    options.allow_only((*common, "image_root", "image_size"), "images")
    return rows.with_image_files(column, root, files)


def _input_columns(rows: NamedRows) -> tuple[list[str], list[str]]:
    """The columns of image paths, and those of SMILES."""
    table, options, known = rows.table, rows.reading.options, rows.reading.trained
    if options.smiles_column:
        return [], [table.require(options.smiles_column, "smiles_column")]
    if known.columns:
        return [], [table.require(c, "smiles_column") for c in [known.source_column] if c]
    if (
        known.source_column
        and not options.feature_columns
        and (same := table.find(known.source_column))
    ):
        return ([same], []) if known.kind == "images" else ([], [same])
    offered = rows.offered()
    several = options.feature_columns is not None and len(offered) > 1
    texts = {name: cells for name in offered if isinstance(cells := table.columns[name], list)}
    paths = [name for name, cells in texts.items() if not several and looks_like_paths(cells)]
    smiles = [name for name in texts if "smiles" in column_key(name) and not is_id_name(name)]
    if several:  # a column such as smiles_length is one more feature
        smiles = [name for name in smiles if column_types.looks_like_smiles(table.sample(name))]
    if known.kind == "fingerprints" and not smiles:
        name = known.source_column or "smiles"
        raise missing_column(table.place, name, "smiles_column", table.columns)
    if known.kind == "images" and not paths:
        raise DomiError(f"{table.place} has no column of image paths, and training was on images")
    return paths, smiles


def _tell_of_shared_files(place: str, data: DomainData) -> None:
    """Cameras repeat their file names, so a table without folders may name one file for many."""
    users = Counter(path for path, _ in set(zip(data.origins, data.domain_ids, strict=True)))
    if shared := sorted(path for path, domains in users.items() if domains > 1):
        notices.warning(
            "%s: rows of several domains share %s, such as %s; if those are different photos, "
            "give each path its folder",
            *(place, counted(len(shared), "image file"), listed(shared, 3)),
        )


def _without(frame: Any, names: set[str | None]) -> Any:
    if frame is None:
        return None
    own = [n for n in getattr(frame, "column_names", frame.columns) if str(n).strip() in names]
    return frame.drop(columns=own) if hasattr(frame, "iloc") else frame.drop(own)


def _refuse_notes(table: Cells, label: str | None, parsed: list[parsing.Parsed]) -> None:
    """A row with no label and no inputs is a remark below the table, and must not be a domain."""
    if label is None or len(parsed) < 2 or table.bad.unit != "row":
        return
    for row in (row for row, cell in enumerate(table.text(label)) if not cell):
        if row not in table.bad.faults and not any(table.columns[p.name][row] for p in parsed):
            table.bad.add(row, "there is no label and no input")
