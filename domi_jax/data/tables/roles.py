"""From a table to data: which columns are the domain, the label and the inputs."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from domi_jax.core.arrays import RawTable
from domi_jax.core.data import ONE_DOMAIN, DomainData, Originals
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import user_path
from domi_jax.core.formatting import counted, joined, listed, quoted
from domi_jax.core.names import Names
from domi_jax.core.progress import notices
from domi_jax.core.rows import LazyRows, take_rows
from domi_jax.core.spellings import column_key
from domi_jax.data import molecules
from domi_jax.data.columns import column_types, matrix, parsing
from domi_jax.data.columns.cells import Cells, is_id_name, missing_column
from domi_jax.data.columns.frames import column_names
from domi_jax.data.columns.ticks import with_ticks_declared
from domi_jax.data.embedding import embed_texts, embedding_record
from domi_jax.data.images.paths import as_on_disk, in_folders
from domi_jax.data.images.repeats import one_row_per_photo, warn_of_shared_files
from domi_jax.data.images.rows import check_images, open_file
from domi_jax.data.reading import ReadRequest, data_from_good_rows
from domi_jax.data.tables import input_columns
from domi_jax.data.tables.domains_and_labels import read_domains, read_labels
from domi_jax.data.tables.later_columns import later_columns
from domi_jax.data.tables.listed_labels import without_label_lists
from domi_jax.encoders.base import Encoder

NAME_OPTIONS = ("domain_column", "label_column")
_FEATURE_OPTIONS = ("feature_columns", "categorical_columns", "decimal", "date_order")
_SCAFFOLD = "scaffold"
_FOLDER_COLUMNS = ("directory", "relativepath", "folder", "subfolder", "dir", "path", "filepath")


def read_table(table: Cells, request: ReadRequest) -> DomainData:
    label_column = request.options.label_column or request.trained.label_column or "label"
    classes = request.like.class_names if request.like else ()
    if not any(str(name).startswith("[") for name in classes):  # training took those as they are
        table = without_label_lists(table, label_column, is_needed=request.needs != "inputs")
    table.warn_of_nested_columns()
    if request.encoding is None:  # for new rows, training has settled what each column is
        table = with_ticks_declared(table, request.options)
    return TableReader(table, request).read()


def expected_names(request: ReadRequest) -> list[str]:
    """The column names by which a header is recognised."""
    options, trained = request.options, request.trained
    names = [
        options.domain_column or "domain",
        options.label_column or "label",
        "smiles",
        options.smiles_column,
        trained.source_column,
        trained.domain_column,
        trained.label_column,
    ]
    texts = trained.embedding.texts if trained.embedding else ()
    return [*filter(None, names), *(column.name for column in trained.columns), *texts]


class _DomainsAndLabels(NamedTuple):
    """Of all rows of a table, bad ones too. `task` is None if the labels are still to decide it."""

    domains: Names
    labels: Names | None
    task: str | None


class TableReader:
    """Turns one table into data.

    `read` finds out what the inputs are. A format that knows calls one of the `with_` methods.
    Each of those reads the domains and labels, checks the inputs, and only then drops bad rows.
    The readers of earlier releases override the last few methods.
    """

    def __init__(self, table: Cells, request: ReadRequest) -> None:
        self.table, self.request, self.options = table, request, request.options
        options, trained = request.options, request.trained
        self.domain_column = self._find(options.domain_column, trained.domain_column, "domain")
        self.label_column = self._find(options.label_column, trained.label_column, "label")
        if self.label_column is not None and self.label_column == self.domain_column:
            raise DomiError(
                f"{table.place}: {quoted(self.label_column)} cannot be both domain and label"
            )
        self.other_columns = [
            name for name in table.columns if name not in (self.domain_column, self.label_column)
        ]

    def read(self) -> DomainData:
        """The inputs are a column of image paths or of SMILES if there is one, else features."""
        table, options, encoder = self.table, self.options, self.request.encoder
        reads_text = encoder is not None and (
            encoder.reads == "text" or options.text_columns or self.request.trained.embedding
        )
        paths, smiles = ([], []) if reads_text else self._path_and_smiles_columns()
        if encoder is not None and not paths:
            if encoder.reads == "photos":
                raise DomiError(
                    f"{encoder.name} reads photos, and the inputs of {table.place} are not one "
                    f"column of image paths; for text, give {keyword('encoder', 'minilm')}"
                )
            options.allow_only(
                (*NAME_OPTIONS, *_FEATURE_OPTIONS, "text_columns"), "a table of text"
            )
            return self.with_texts(encoder)
        if len(paths + smiles) > 1:
            raise DomiError(
                f"{table.place}: the inputs could be any of {listed(paths + smiles)}; name one "
                f"with {keyword('feature_columns')}"
            )
        if paths:
            return self._read_images(paths[0])
        if smiles:
            return self._read_molecules(smiles[0])
        options.allow_only((*NAME_OPTIONS, *_FEATURE_OPTIONS), "a table without image paths")
        return self.with_features()

    def candidates(self) -> list[str]:
        """The columns that may be inputs."""
        patterns = self.options.feature_columns
        if patterns is None:
            return [name for name in self.other_columns if name not in self.bookkeeping_columns]
        matches = self.table.matching(patterns, "feature_columns")
        named, allowed = set(map(self.table.find, patterns)), set(self.other_columns)
        if clashes := [name for name in matches if name in named and name not in allowed]:
            raise DomiError(
                f"{keyword('feature_columns')} names the domain or the label: {listed(clashes)}"
            )
        return [name for name in matches if name in allowed]

    def with_features(self) -> DomainData:
        names = self._read_domains_and_labels()
        features = self._encode(self.candidates(), names)
        return self._to_data(features.x, names, features.encoding, features.exact)

    def with_inputs(self, x: np.ndarray | LazyRows) -> DomainData:
        """`x` has an input for every row of the table."""
        names = self._read_domains_and_labels()
        return self._to_data(self._without_bad_rows(x), names)

    def with_image_files(
        self, column: str, root: Path, paths: list[str] | None = None
    ) -> DomainData:
        """The `paths` start at `root`, and are by default the cells of `column`."""
        names = self._read_domains_and_labels()
        paths = as_on_disk(root, paths or self.table.text(column))
        opener = partial(open_file, root.absolute())
        images = check_images(opener, paths, self.table.bad, self.request)
        data = self._to_data(self._without_bad_rows(images), names, source_column=column)
        assert data.provenance is not None
        data.provenance = data.provenance._replace(origins=np.array(paths, object), unit="path")
        warn_of_shared_files(self.table.place, data)
        return data

    def with_molecules(self, column: str, and_features: bool = False) -> DomainData:
        """Fingerprints of the SMILES in `column`. The default domains are their scaffolds."""
        table, request, trained = self.table, self.request, self.request.trained
        trained_on_scaffolds = bool(trained.source_column and not trained.domain_column)
        by_scaffold = (
            self.domain_column is None
            and (request.needs != "inputs" or trained_on_scaffolds)
            and column_key(self.options.domain_column or _SCAFFOLD) == _SCAFFOLD
        )
        fingerprints, scaffolds = molecules.read_molecules(
            table.text(column), table.bad, request, by_scaffold
        )
        has_scaffold_column = _SCAFFOLD in column_key(self.domain_column or "")
        if_empty = molecules.NO_RING if has_scaffold_column else ""
        names = self._read_domains_and_labels(scaffolds, if_empty)
        if not and_features:
            return self._to_data(self._without_bad_rows(fingerprints), names, source_column=column)
        features = self._encode([name for name in self.candidates() if name != column], names)
        x = fingerprints.subset(self._good_rows).with_columns(features.x)
        encoding = replace(
            x.encoding(), columns=features.encoding.columns, decimal=features.encoding.decimal
        )
        return self._to_data(x, names, encoding, features.exact, source_column=column)

    def with_texts(self, encoder: Encoder) -> DomainData:
        """The table's other features, and then a vector for each column of text."""
        table, request, trained = self.table, self.request, self.request.encoding
        names = self._read_domains_and_labels()
        candidates = self.candidates()
        columns = input_columns.text_columns(table, candidates, request)
        if clashes := set(columns) - set(self.other_columns):
            raise DomiError(
                f"{keyword('text_columns')} names the domain or the label: {listed(clashes)}"
            )
        if trained and not trained.columns:
            features = matrix.EncodedColumns(np.empty((len(self._good_rows), 0)), trained, {})
        else:
            others = [name for name in candidates if name not in columns]
            features = self._encode(others, names, beside_text=bool(columns))
        texts = {name: np.array(table.text(name), object)[self._good_rows] for name in columns}
        if not trained:
            notices.info("%s: %s reads the text in %s", table.place, encoder.name, listed(columns))
        embedded = [
            embed_texts(texts[name], encoder, request, table.place_of(name)) for name in texts
        ]
        vectors = [column.vectors for column in embedded]
        x = vectors[0]
        if features.x.size or len(vectors) > 1:
            x = np.hstack([features.x, *vectors], dtype=np.float32)
        embedding = embedding_record(encoder, embedded[0].widths, trained, texts)
        encoding = replace(features.encoding, shape=x.shape[1:], embedding=embedding)
        data = self._to_data(x, names, encoding, features.exact)
        data.originals = Originals(np.hstack([column.digests for column in embedded]), texts)
        return data

    def _find(self, given: str | None, trained: str | None, default: str) -> str | None:
        """The column that the user names, or else that of training, or else the default."""
        names = [given] if given else [trained or default, default]
        return next(filter(None, map(self.table.find, names)), None)

    def _path_and_smiles_columns(self) -> tuple[list[str], list[str]]:
        """The options decide first, then what training had, and then how the cells look."""
        table, options, trained = self.table, self.options, self.request.trained
        if options.smiles_column:
            return [], [table.require(options.smiles_column, "smiles_column")]
        if trained.columns:  # features, with or without molecules
            smiles = trained.source_column
            return [], [table.require(smiles, "smiles_column")] if smiles else []
        as_trained = trained.source_column and not options.feature_columns
        if as_trained and (column := table.find(str(trained.source_column))):
            return ([column], []) if trained.kind == "images" else ([], [column])
        return input_columns.path_and_smiles_columns(table, self.candidates(), self.request)

    def _read_images(self, column: str) -> DomainData:
        root = user_path(self.options.image_root or self.table.folder)
        paths, folder_column = self.image_paths(column, root)
        self._report_unused(column, self._unused_columns(column, folder_column), "overrides")
        allowed = (*NAME_OPTIONS, "feature_columns", "decimal", "image_root", "image_size")
        self.options.allow_only(allowed, "images")
        data = self.with_image_files(column, root, paths)
        # Rows to predict stay as they are, so that each gets its prediction.
        return data if self.request.needs == "inputs" else self.joined_rows(self.table.place, data)

    def _read_molecules(self, column: str) -> DomainData:
        options, unused = self.options, self._unused_columns(column)
        if (unused and options.feature_columns) or self.request.trained.columns:
            options.allow_only((*NAME_OPTIONS, *_FEATURE_OPTIONS, "smiles_column"), "molecules")
            return self.with_molecules(column, and_features=True)
        self._report_unused(column, unused, "can name them beside it")
        allowed = (*NAME_OPTIONS, "feature_columns", "decimal", "smiles_column")
        options.allow_only(allowed, "molecules")
        return self.with_molecules(column)

    def _unused_columns(self, *used: str | None) -> list[str]:
        """Of a training table. For new rows, training has settled what is used."""
        return [] if self.request.encoding else [n for n in self.candidates() if n not in used]

    def _report_unused(self, column: str, unused: list[str], remedy: str) -> None:
        if unused:
            notices.info(
                f"{self.table.place}: the inputs are in {quoted(column)}; unused: "
                f"{listed(unused, 5)}; {keyword('feature_columns')} {remedy}"
            )

    def _read_domains_and_labels(
        self, derived_domains: np.ndarray | None = None, if_empty: str = ""
    ) -> _DomainsAndLabels:
        """`derived_domains` stand in for a domain column, and `if_empty` for its empty cells."""
        table, request, options = self.table, self.request, self.options
        label_column = None if request.needs == "inputs" else self.label_column
        table.find_distinct(filter(None, (self.domain_column, label_column)))
        if self.domain_column is not None:
            domains = read_domains(table, self.domain_column, request, if_empty)
        elif derived_domains is not None:
            domains = Names.of(derived_domains)
        elif request.needs == "domains":
            name = options.domain_column or "domain"
            raise missing_column(table.place, name, "domain_column", table.columns)
        else:
            domains = Names.repeated(ONE_DOMAIN, len(table.bad.origins))

        if request.needs == "inputs":
            return _DomainsAndLabels(domains, None, options.task)
        if self.label_column is not None:
            labels, task = read_labels(self.without_rejected_labels(), self.label_column, request)
            return _DomainsAndLabels(domains, labels, task)
        if options.label_column or request.needs == "labels":
            name = options.label_column or request.trained.label_column or "label"
            raise missing_column(table.place, name, "label_column", table.columns)
        if not request.labels_follow:
            notices.warning(
                f"{table.place} has no 'label' column, so no labels; see {keyword('label_column')}"
            )
        return _DomainsAndLabels(domains, None, options.task)

    def _encode(
        self, candidates: list[str], names: _DomainsAndLabels, beside_text: bool = False
    ) -> matrix.EncodedColumns:
        """The good rows of the feature columns: those of training, or else some `candidates`."""
        options = self.options
        trained = self.request.encoding if self.request.trained.columns else None
        if not len(self.table.bad.good_rows()):
            self.table.bad.rows_to_keep(skip_bad=False)  # raises, as there is nothing to parse
        as_written = self.table.with_bad_rows_empty()
        table = as_written.with_declared_missing(options.missing_values)
        if trained:
            parsed, decimal = parsing.parse_like(table, trained, options), trained.decimal
        else:
            parsed, decimal = self.parse_columns(table, candidates, allow_none=beside_text)
        if names.labels is not None and self.request.needs == "domains" and not beside_text:
            _mark_footnotes_as_bad(as_written, self.label_column, parsed)
        encoded = matrix.encode(
            table, parsed, self._good_rows, trained, self.fit_column, options.exact_names
        )
        return encoded._replace(encoding=replace(encoded.encoding, decimal=decimal))

    @cached_property
    def _good_rows(self) -> np.ndarray:
        """The rows to keep. The answer is cached, so ask only once every fault is known."""
        return self.table.bad.rows_to_keep(self.options.skip_bad)

    def _without_bad_rows(self, x: np.ndarray | LazyRows) -> np.ndarray | LazyRows:
        return x if len(self._good_rows) == len(x) else take_rows(x, self._good_rows)

    def _to_data(
        self,
        x: np.ndarray | LazyRows,
        names: _DomainsAndLabels,
        encoding: Encoding | None = None,
        exact: Mapping[str, np.ndarray] | None = None,
        source_column: str | None = None,
    ) -> DomainData:
        """`x` and `exact` hold the good rows only."""
        table, request, rows = self.table, self.request, self._good_rows
        y, domains = names.labels, names.domains
        if len(rows) < len(domains):
            y, domains = y and y.subset(rows), domains.subset(rows)
        data = data_from_good_rows(table.bad, x, y, domains, names.task, request)
        data.encoding = replace(
            encoding or data.encoding,
            source_column=source_column,
            domain_column=self.domain_column,
            label_column=self.label_column,
            missing_values=data.encoding.missing_values,
            exact_names=data.encoding.exact_names,
        )
        frame = _drop_columns(table.frame, {self.domain_column, self.label_column})
        data.raw = RawTable(np.arange(len(data)), {**data.raw.exact, **(exact or {})}, frame, rows)
        if request.needs != "inputs" and data.provenance:
            others = self._columns_beside(data.encoding)
            data.provenance = data.provenance._replace(other_columns=others)
        unlabelled = np.sum(~data.labelled)
        if request.needs == "domains" and (request.labels_follow or unlabelled):
            data.provenance = data.provenance and data.provenance._replace(table=table)
        if 0 < unlabelled < len(data) and not request.labels_follow:
            notices.info("%s has %s without a label", table.place, counted(unlabelled, "row"))
        return data

    def _columns_beside(self, encoding: Encoding) -> Cells:
        """Those that the data cannot give back. In new rows, `x` loses a new category's name."""
        table, are_new_rows = self.table, self.request.encoding is not None
        in_x = (c.name for c in encoding.columns if not (are_new_rows and c.kind == "category"))
        dropped = {self.domain_column, self.label_column, *map(table.find, in_x)}
        columns = {name: cells for name, cells in table.columns.items() if name not in dropped}
        types = {name: table.types[name] for name in columns if name in table.types}
        return replace(table, columns=columns, types=types, frame=None, nested={})

    fit_column = staticmethod(matrix.fit_column)
    joined_rows = staticmethod(one_row_per_photo)

    @cached_property
    def bookkeeping_columns(self) -> dict[str, str]:
        """The columns that are inputs only if the user names them, each with the reason."""
        categorical = self.table.matching(self.options.categorical_columns, "categorical_columns")
        names = [name for name in self.other_columns if name not in categorical]
        reasons = later_columns(self.table, names, self.request.first_columns)
        reasons |= input_columns.bookkeeping_columns(self.table, names)
        has_other_inputs = any(n not in reasons and not is_id_name(n) for n in self.other_columns)
        return reasons if has_other_inputs else {}

    def image_paths(self, column: str, root: Path) -> tuple[list[str], str | None]:
        """The path of each row's image, and the column that holds their folders if one does."""
        files = self.table.text(column)
        for name in self.table.columns:
            is_folder = name != column and column_key(name).replace("_", "") in _FOLDER_COLUMNS
            if is_folder and (paths := in_folders(root, self.table.text(name), files)):
                return paths, name
        return files, None

    def parse_columns(
        self, table: Cells, candidates: list[str], allow_none: bool
    ) -> tuple[list[parsing.ParsedColumn], str | None]:
        """Those of the `candidates` that are inputs, and the table's decimal mark."""
        if self.options.feature_columns is None and self.bookkeeping_columns:
            reasons = [f"{quoted(name)} ({why})" for name, why in self.bookkeeping_columns.items()]
            notices.warning(
                f"{table.place}: left out of the features: {joined(reasons)}; "
                f"{keyword('feature_columns')} overrides"
            )
        kinds = column_types.choose_columns(table, candidates, self.options, allow_none=allow_none)
        return parsing.parse_training_columns(table, kinds, self.options)

    def without_rejected_labels(self) -> Cells:
        """The table without the labels that it marks as wrong itself."""
        table = self.table
        if self.label_column is None or not (rows := input_columns.unaccepted_rows(table)).any():
            return table
        notices.warning(
            f"{table.place}: {counted(rows.sum(), 'row')} without a label, as the answer there is "
            "'reject' or 'ignore'"
        )
        labels = table.text_column(self.label_column).emptied(rows)
        return replace(table, columns=table.columns | {self.label_column: labels})


def _drop_columns(frame: Any, names: set[str | None]) -> Any:
    """Of a frame of pandas, Polars or Arrow, or of None."""
    if frame is None:
        return None
    dropped = [name for name in column_names(frame) if str(name).strip() in names]
    return frame.drop(columns=dropped) if hasattr(frame, "iloc") else frame.drop(dropped)


def _mark_footnotes_as_bad(
    table: Cells, label_column: str | None, parsed: list[parsing.ParsedColumn]
) -> None:
    """A row with no label and no input is a remark below the table, and must not be a domain."""
    if label_column is None or len(parsed) < 2 or table.bad.unit != "row":
        return
    is_empty = table.text_column(label_column).sizes == 0
    for column in parsed:
        if is_empty.any():
            is_empty &= table.text_column(column.name).sizes == 0
    for row in np.flatnonzero(is_empty).tolist():
        if row not in table.bad.faults:
            table.bad.add(row, "there is no label and no input")
