"""Image folders: DOMAIN/CLASS/IMAGE, or DOMAIN/IMAGE without labels."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from domi_jax.core.data import ONE_DOMAIN, DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import counted, listed
from domi_jax.core.progress import notices
from domi_jax.core.spellings import name_key
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.images.decoding import SUFFIXES
from domi_jax.data.images.rows import check_images, open_file
from domi_jax.data.reading import ReadRequest, data_from_good_rows, reader_subset

_SYSTEM_FILES = {"__macosx", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}
_LAYOUT = "the layout is DOMAIN/CLASS/IMAGE, or DOMAIN/IMAGE without labels"

_SPLIT_NAMES = {
    *("train", "training", "val", "valid", "validation", "dev", "crossval", "test", "testing"),
    *("trainval", "eval", "full", "all"),
}
_IMAGE_FOLDERS = {"images", "imgs", "jpegimages"}
_WRAPPER_NAMES = _IMAGE_FOLDERS | {
    *("image", "img", "photos", "pictures", "pics", "frames", "data", "files", "raw", "dcim"),
}

_CAMERA = r"(?:^|(?<=[^a-z]))(?:trail|game)?(?:cam|camera|cameratrap|sd|sd[ _-]?card)"
_DEVICE = re.compile(
    rf"(?i:.*?{_CAMERA}(?:[ _.#-]*[a-z]?\d.*|[ _.-]+[a-z]))"  # north_cam2, Cam_A, SD card 3
    r"|(?i:dcim)|.*Cam(era)?[A-Z]|[a-z]+Cam(era)?\d+"
    r"|[1-9]\d\d(?=.*[A-Z_])[0-9A-Z_]{5}"  # 100EK113, as the standard for memory cards has it
    r"|(19|20)\d\d[-_.]?(0\d|1[0-2])[-_.]?[0-3]\d"
)
_NAMES_A_CAMERA = re.compile(r"(.*[ _.-])?(cam|camera)([ _.-].*)?", re.IGNORECASE)

Folders = tuple[str, ...]
"""The folders above an image, the domain's first."""


def list_files(root: Path) -> list[str]:
    """The paths of the files under `root`, relative to it and in a fixed order."""
    return list(_walk(root, "", ()))


def read_folder(root: Path, files: list[str], request: ReadRequest) -> DomainData:
    root, paths, folders = domain_images(root, files, request)
    trained_classes = () if request.like is None else request.like.class_names
    devices = _device_folders({name for parts in folders for name in parts[1:]})
    if devices := devices - set(trained_classes):
        notices.warning(
            f"{root}: these folders are named like cameras, cards or days, so they are no classes: "
            f"{listed(sorted(devices), 5)}"
        )
    without_devices = {
        parts: (parts[0], *(name for name in parts[1:] if name not in devices))
        for parts in set(folders)
    }
    folders = class_folders(root, [without_devices[parts] for parts in folders], request)
    return labelled_images(root, paths, folders, request, partly_sorted=bool(devices))


def labelled_images(
    root: Path,
    paths: list[str],
    folders: list[Folders],
    request: ReadRequest,
    partly_sorted: bool = False,
) -> DomainData:
    """The images with their domains, and with labels if the folders below those are classes.

    They are `partly_sorted` if the rest lie in cameras' folders. Then even one small class counts.
    """
    labels = labels_of(folders)
    bad = BadRows(str(root), "path", np.array(paths, object))
    # A single folder name that holds a minority of the images is a stray folder, and no class.
    labelled = bool(np.mean(labels != "") >= 0.5) or len(set(labels) - {""}) > 1
    labelled |= partly_sorted and any(labels)
    if not labelled:
        for row in np.flatnonzero(labels != ""):
            bad.add(row, "the image is in a class folder, unlike most")
    elif loose := [path for path, label in zip(paths, labels, strict=True) if not label]:
        notices.warning(
            f"{root}: {counted(len(loose), 'image')} in no class folder, so without a label: "
            f"{listed(loose, 3)}"
        )
    domains = np.array([parts[0] for parts in folders])
    data = read_images(root, bad, labels if labelled else None, domains, request)
    return without_copies(root, data)


def labels_of(folders: list[Folders]) -> np.ndarray:
    """Each image's class folder, or "" if it lies in none."""
    return np.array([parts[1] if parts[1:] else "" for parts in folders])


def read_loose_images(root: Path, files: list[str], request: ReadRequest) -> DomainData:
    """Every image under `root`, in whatever folders, without labels."""
    request.options.allow_only(("image_size",), "an image folder")
    paths = [file for file in files if file.lower().endswith(SUFFIXES)]
    if not paths:
        raise DomiError(f"{root} has no images ({' '.join(SUFFIXES)})")
    if others := sorted(set(files) - set(paths)):
        notices.warning("%s: not images, so ignored: %s", root, listed(others, 5))
    bad = BadRows(str(root), "path", np.array(paths, object))
    return read_images(root, bad, None, _domains_of_loose_images(paths, request), request)


def _domains_of_loose_images(paths: list[str], request: ReadRequest) -> np.ndarray:
    """Each image's first folder, as in training. Folders named as classes are no domains."""
    paths = [unicodedata.normalize("NFC", path) for path in paths]
    while outer := _outer_folder(paths):
        paths = [path.removeprefix(f"{outer}/") for path in paths]
    parts_of = [path.split("/") for path in paths]
    classes = {name_key(str(name)) for name in getattr(request.like, "class_names", ())}
    folders = {parts[0] for parts in parts_of if parts[1:]}
    if set(map(name_key, folders)) <= classes and max(map(len, parts_of)) == 2:
        return np.full(len(paths), ONE_DOMAIN)
    return np.array([parts[0] if parts[1:] else ONE_DOMAIN for parts in parts_of])


def read_images(
    root: Path, bad: BadRows, labels: np.ndarray | None, domains: np.ndarray, request: ReadRequest
) -> DomainData:
    """Check the files that `bad.origins` name, and keep the good ones."""
    images = check_images(partial(open_file, root.absolute()), bad.origins.tolist(), bad, request)
    good = bad.rows_to_keep(request.options.skip_bad)
    y = None if labels is None else labels[good]
    return data_from_good_rows(
        bad, images.subset(good), y, domains[good], request.options.task, request
    )


def class_folders(root: Path, folders: list[Folders], request: ReadRequest) -> list[Folders]:
    """Each image's domain, then its class if it has one."""
    if request.needs == "labels" and request.like is not None and max(map(len, folders)) == 1:
        classes_of_training = {name_key(str(name)) for name in request.like.class_names}
        if any(name_key(parts[0]) in classes_of_training for parts in set(folders)):  # CLASS/IMAGE
            return [(ONE_DOMAIN, *parts) for parts in folders]
    unwrapped = _without_wrappers(set(folders))
    if wrappers := sorted({path[1] for path, rest in unwrapped.items() if rest != path}):
        notices.warning(
            "%s: these folders name no class, and are read through: %s", root, listed(wrappers, 5)
        )
    classes = sorted({rest[1] for rest in unwrapped.values() if rest[1:]})
    if _IMAGE_FOLDERS.intersection(map(str.lower, classes)):
        raise DomiError(
            f"{root} would have the classes {listed(classes, 5)}, which look like kinds of file; "
            f"{_LAYOUT}. Move the other folders away, or list the images in a table"
        )
    if max(map(len, unwrapped.values())) > 2:
        notices.warning("%s: folders inside a class folder count as that class; %s", root, _LAYOUT)
    return [unwrapped[path] for path in folders]


def without_copies(root: Path, data: DomainData) -> DomainData:
    """Drops DOMAIN/full/CLASS/IMAGE where a split beside `full` has it too, as in VLCS."""
    parts_of = [path.split("/") for path in data.origins]
    in_full = np.array(
        [len(parts) > 3 and parts[1].lower() in ("full", "all") for parts in parts_of]
    )
    if not in_full.any() or {"full", "all"} & set(data.class_names):
        return data
    identities = [(parts[0], *parts[2:]) for parts in parts_of]
    in_splits = {
        identity for identity, is_in_full in zip(identities, in_full, strict=True) if not is_in_full
    }
    copies = in_full & np.array([identity in in_splits for identity in identities])
    if not copies.any():
        return data
    notices.warning("%s: left out %s that a split repeats", root, counted(copies.sum(), "image"))
    return reader_subset(data, ~copies)


def domain_images(
    root: Path, files: list[str], request: ReadRequest
) -> tuple[Path, list[str], list[Folders]]:
    """The folder that holds the domains, its images' relative paths, and the folders of each."""
    request.options.allow_only(("image_size",), "an image folder")
    paths: list[str] = []
    others: list[str] = []
    for file in files:
        (paths if "/" in file and file.lower().endswith(SUFFIXES) else others).append(file)
    if not paths:
        contents = f"; it holds {listed(others, 5)}" if others else ""
        raise DomiError(
            f"{root} has no images ({' '.join(SUFFIXES)}) in place: {_LAYOUT}{contents}"
        )
    if others:
        notices.warning("%s: not images of a domain, so ignored: %s", root, listed(others, 5))

    while outer := _outer_folder(paths):
        root, paths = root / outer, [path.removeprefix(f"{outer}/") for path in paths]
        notices.warning("reading the domains inside %s", root)
    # macOS spells accents in file names differently, which must not split a class in two.
    folders = [tuple(unicodedata.normalize("NFC", path).split("/")[:-1]) for path in paths]
    if {"train"} <= {parts[0].lower() for parts in folders} <= _SPLIT_NAMES:
        raise DomiError(f"{root} holds splits, not domains; give one of them, as {_LAYOUT}")
    return root, paths, folders


def _outer_folder(paths: list[str]) -> str | None:
    """The one folder around all of DOMAIN/CLASS/IMAGE, which unpacking an archive often leaves."""
    first_folders = {path.partition("/")[0] for path in paths}
    is_deep = all(path.count("/") >= 3 for path in paths)
    return first_folders.pop() if len(first_folders) == 1 and is_deep else None


def _walk(folder: Path, prefix: str, ancestors: tuple[Path, ...]) -> Iterator[str]:
    real = folder.resolve()
    if real in ancestors:  # a link back up the tree
        return
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: unicodedata.normalize("NFC", entry.name))
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FILES:
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", (*ancestors, real))
        else:
            yield prefix + entry.name


def _device_folders(names: set[str]) -> set[str]:
    """Those that tell where or when photos were taken, and not what they show.

    A name that merely holds "cam" counts only if all names do: "web cam" beside "mouse" is a class.
    """
    devices = set(filter(_DEVICE.fullmatch, names))
    others = names - devices
    cameras = set(filter(_NAMES_A_CAMERA.fullmatch, others))
    return names if cameras == others and len(names) > 1 else devices


def _without_wrappers(paths: set[Folders]) -> dict[Folders, Folders]:
    """For each path of folders, domain first, the same without the levels that name no class."""
    unwrapped = {path: path for path in paths}
    while wrapped := _wrapped_domains(set(unwrapped.values())):
        unwrapped = {
            path: (rest[0], *rest[2:]) if rest[0] in wrapped else rest
            for path, rest in unwrapped.items()
        }
    return unwrapped


def _wrapped_domains(paths: set[Folders]) -> set[str]:
    """Those whose first level of folders, such as "images" or "train", names no class."""
    below: dict[str, list[Folders]] = {}
    for path in paths:
        if len(path) > 1:
            below.setdefault(path[0], []).append(path[1:])
    folders = {domain: {rest[0] for rest in rests} for domain, rests in below.items()}
    domains_with = Counter(name for names in folders.values() for name in names)
    # "train" is a class among other vehicles, and a split only among other splits.
    all_splits = {name.lower() for name in domains_with} <= _SPLIT_NAMES

    def is_wrapped(domain: str) -> bool:
        names, inner = folders[domain], {rest[1] for rest in below[domain] if rest[1:]}
        all_have_subfolders = all(rest[1:] for rest in below[domain])
        holds_classes = all_have_subfolders and any(domains_with[name] for name in inner - names)
        if {name.lower() for name in names} <= _SPLIT_NAMES and (all_splits or holds_classes):
            return True
        if len(names) > 1:
            return False
        (name,) = names
        if name.lower() in _WRAPPER_NAMES and (all_have_subfolders or len(domains_with) == 1):
            return True
        shared_by_all = len(domains_with) == 1 and len(inner) > 1
        is_its_own = domains_with[name] == 1 and (holds_classes or domain.lower() in name.lower())
        return all_have_subfolders and (shared_by_all or is_its_own)

    return set(filter(is_wrapped, below))
