"""What both formats share: from what was seen in a frame to its one label, and its file."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.formatting import counted, listed, quoted
from domi_jax.core.progress import notices
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.camera_traps.files import local_files
from domi_jax.data.columns.cells import Cells
from domi_jax.data.reading import ReadRequest
from domi_jax.data.tables.roles import TableReader

OPTIONS = ("domain_column", "image_root", "image_size")


@dataclass
class PhotoRecords:
    """What a camera-trap file says of its photos. Each list has an entry for each photo.

    Attributes:
        files: paths or addresses.
        places: where each was taken, which is its domain.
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


def read_photos(photos: PhotoRecords, request: ReadRequest) -> DomainData:
    """The photos as data. One that shows several species has no label."""
    image_root = request.options.image_root
    root = Path(image_root or photos.folder).expanduser()
    paths = local_files(root, photos.files, photos.other_names, photos.bad, image_root is not None)
    classes = map(photos.classes, range(len(paths)))
    labels = [next(iter(names)) if len(names) == 1 else "" for names in classes]
    table = Cells({"path": paths, "location": photos.places, "label": labels}, photos.bad, root)
    request = request.with_options(domain_column="location", label_column="label")
    data = TableReader(table, request).with_image_files("path", root)
    provenance = data.provenance
    assert provenance is not None
    # A photo that has no local path is named as its record has it.
    origins = np.where(provenance.origins == "", np.array(photos.files, object), provenance.origins)
    data.provenance = provenance._replace(origins=origins)
    data.sequences = photos.sequences[provenance.positions]
    if request.needs != "inputs":
        _report_labels(photos, data, provenance.positions)
    return data


def _report_labels(photos: PhotoRecords, data: DomainData, rows: np.ndarray) -> None:
    counts, mixed = Counter[str](), Counter[str]()
    for photo in rows.tolist():
        names = photos.classes(photo)
        counts["empty"] += names == {photos.empty}
        counts["none"] += not names
        counts["sequence"] += len(names) == 1 and photo not in photos.seen
        if len(names) > 1:
            mixed[" + ".join(sorted(names))] += 1
    examples = f" ({listed([name for name, _ in mixed.most_common(3)])})" if mixed else ""
    sequences = len(np.unique(photos.sequences[rows]))
    notices.warning(
        f"{photos.bad.place}: {counted(len(data), 'photo')} from "
        f"{counted(len(data.domain_names), 'place')}, in {counted(sequences, 'sequence')}. "
        f"Empty frames, kept as the class {quoted(photos.empty)}: {counts['empty']:,}. "
        f"Several species in a frame, kept without a label: {mixed.total():,}{examples}. "
        "Labelled only as a whole sequence, so that the animal may be out of the frame: "
        f"{counts['sequence']:,}. No label given, kept without one: {counts['none']:,}."
    )
