"""Which folder level names the class, where wrappers or splits lie between domain and class."""

import re
from collections import Counter

SPLIT_NAMES = {
    *("train", "training", "val", "valid", "validation", "dev", "crossval", "test", "testing"),
    *("trainval", "eval", "full", "all"),
}
IMAGE_FOLDERS = {"images", "imgs", "jpegimages"}
_WRAPPER_NAMES = IMAGE_FOLDERS | {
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


def device_folders(names: set[str]) -> set[str]:
    """Those that tell where or when photos were taken, and not what they show.

    A name that merely holds "cam" counts only if all names do: "web cam" beside "mouse" is a class.
    """
    devices = set(filter(_DEVICE.fullmatch, names))
    others = names - devices
    cameras = set(filter(_NAMES_A_CAMERA.fullmatch, others))
    return names if cameras == others and len(names) > 1 else devices


def without_wrappers(paths: set[Folders]) -> dict[Folders, Folders]:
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
    all_splits = {name.lower() for name in domains_with} <= SPLIT_NAMES

    def is_wrapped(domain: str) -> bool:
        names, inner = folders[domain], {rest[1] for rest in below[domain] if rest[1:]}
        all_have_subfolders = all(rest[1:] for rest in below[domain])
        holds_classes = all_have_subfolders and any(domains_with[name] for name in inner - names)
        if {name.lower() for name in names} <= SPLIT_NAMES and (all_splits or holds_classes):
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
