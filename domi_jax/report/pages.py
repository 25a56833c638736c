"""HTML pages from the templates, and the sentence that says what data a page is about."""

from typing import Any

import jinja2

from domi_jax.core.data import DomainData
from domi_jax.core.formatting import counted
from domi_jax.report.tables import plain


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("domi_jax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["plain"] = plain
    return environment.get_template(template).render(values)


def subject_of(data: DomainData) -> str:
    """Names the file, the domain and the label."""
    known, in_folders = data.encoding, data.origin_name == "path"
    rows = counted(len(data), "row" if data.photos is None else "image")
    domain = _origin(known.domain_column, "an image's folder" if in_folders else "")
    said = (
        f"The data{f' is “{data.place}”, and' if data.place else ''} has {rows} from "
        f"{counted(len(data.domain_names), 'domain')}. A domain is one source of data{domain}. "
    )
    if data.y is None:
        return plain(f"{said}There are no labels yet.")
    kind = "a number" if data.values is not None else f"one of {len(data.class_names):,} classes"
    own = "the folder within that" if in_folders and not known.domain_column else ""
    label = _origin(known.label_column, own)
    if data.added is not None and data.added.answered.any():
        label = (
            ", given in a labelling campaign"
            if data.added.own_labels is None or not label
            else f"{label} and in a labelling campaign"
        )
    return plain(f"{said}The label, which a model learns to predict, is {kind}{label}.")


def _origin(column: str | None, otherwise: str) -> str:
    where = f"the column “{column}”" if column else otherwise
    return where and f", given by {where}"
