"""HTML pages from the templates, and the sentence that says what data a page is about."""

from pathlib import Path

from domi_jax.core.data import DomainData
from domi_jax.core.files import PathLike, user_path
from domi_jax.core.formatting import counted
from domi_jax.report.tables import plain


def render(template: str, **values: object) -> str:
    import jinja2  # slow to import

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("domi_jax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["plain"] = plain
    return environment.get_template(template).render(values)


def page_path(out: PathLike, name: str) -> Path:
    """`out` if that names a page, and else the page of that `name` in the folder `out`."""
    path = user_path(out)
    return path if path.suffix.lower() in (".html", ".htm") else path / name


def subject_of(data: DomainData) -> str:
    """Names the file, the domain and the label, for a reader who has nothing but the page."""
    encoding, in_folders = data.encoding, data.origin_name == "path"
    rows = counted(len(data), "row" if data.photos is None else "image")
    domain_origin = _given_by(encoding.domain_column, "an image's folder" if in_folders else "")
    text = (
        f"The data{f' is “{data.place}”, and' if data.place else ''} has {rows} from "
        f"{counted(len(data.domain_names), 'domain')}. "
        f"A domain is one source of data{domain_origin}. "
    )
    if data.y is None:
        return plain(f"{text}There are no labels yet.")
    kind = "a number" if data.values is not None else f"one of {len(data.class_names):,} classes"
    subfolder = "the folder within that" if in_folders and not encoding.domain_column else ""
    label_origin = _given_by(encoding.label_column, subfolder)
    if data.added is not None and data.added.answered.any():
        if data.added.own_labels is None or not label_origin:
            label_origin = ", given in a labelling campaign"
        else:
            label_origin += " and in a labelling campaign"
    return plain(f"{text}The label, which a model learns to predict, is {kind}{label_origin}.")


def _given_by(column: str | None, otherwise: str) -> str:
    origin = f"the column “{column}”" if column else otherwise
    return origin and f", given by {origin}"
