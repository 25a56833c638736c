"""What both formats share: from what was seen in a frame to its one label, and its file."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.formatting import counted, listed, quoted
from domi_jax.core.progress import notices
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.camera_traps.files import local_files
from domi_jax.data.columns.cells import Cells
from domi_jax.data.reading import ReadRequest
from domi_jax.data.tables.roles import NamedRows

OPTIONS = ("domain_column", "image_root", "image_size")


@dataclass
class Frames:
    """Each list has an entry for each photo, and `bad` numbers them.

    Attributes:
        files: paths or addresses.
        other_names: under which a user may have saved each file.
        empty: the class of frames with nothing in them.
        seen, seen_in_sequence: by photo, the classes given to it, and to its whole sequence.
        sequences: a number that the frames of one sequence share.
    """

    bad: BadRows
    folder: Path
    files: list[str]
    places: list[str]
    sequences: np.ndarray
    empty: str
    other_names: list[tuple[str, ...]] | None = None
    seen: dict[int, set[str]] = field(default_factory=dict)
    seen_in_sequence: dict[int, set[str]] = field(default_factory=dict)

    def classes(self, photo: int) -> set[str]:
        """A frame's own labels come before its sequence's, and an animal before `empty`."""
        names = self.seen.get(photo) or self.seen_in_sequence.get(photo) or set()
        return names - {self.empty} or names


def read_frames(frames: Frames, reading: ReadRequest) -> DomainData:
    given = reading.options.image_root
    root = Path(given or frames.folder).expanduser()
    paths = local_files(root, frames.files, frames.other_names, frames.bad, given is not None)
    classes = map(frames.classes, range(len(paths)))
    labels = [next(iter(names)) if len(names) == 1 else "" for names in classes]
    table = Cells({"path": paths, "location": frames.places, "label": labels}, frames.bad, root)
    options = replace(reading.options, domain_column="location", label_column="label")
    data = NamedRows(table, replace(reading, options=options)).with_image_files("path", root)
    source = data.provenance
    assert source is not None
    origins = np.where(source.origins == "", np.array(frames.files, object), source.origins)
    data.provenance = source._replace(origins=origins)
    data.sequences = frames.sequences[source.positions]
    if reading.needs != "inputs":
        _tell_of_labels(frames, data, source.positions)
    return data


def _tell_of_labels(frames: Frames, data: DomainData, photos: np.ndarray) -> None:
    counts, mixed = Counter[str](), Counter[str]()
    for photo in photos.tolist():
        names = frames.classes(photo)
        counts["empty"] += names == {frames.empty}
        counts["none"] += not names
        counts["sequence"] += len(names) == 1 and photo not in frames.seen
        if len(names) > 1:
            mixed[" + ".join(sorted(names))] += 1
    examples = f" ({listed([name for name, _ in mixed.most_common(3)])})" if mixed else ""
    notices.warning(
        "%s: %s from %s, in %s. Empty frames, kept as the class %s: %s. Several species in a "
        "frame, kept without a label: %s%s. Labelled only as a whole sequence, so that the animal "
        "may be out of the frame: %s. No label given, kept without one: %s.",
        *(frames.bad.place, counted(len(data), "photo"), counted(len(data.domain_names), "place")),
        counted(len(np.unique(frames.sequences[photos])), "sequence"),
        *(quoted(frames.empty), f"{counts['empty']:,}", f"{mixed.total():,}", examples),
        *(f"{counts['sequence']:,}", f"{counts['none']:,}"),
    )
