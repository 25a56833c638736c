"""The checksummed download of the IDX files, by tensorflow-datasets.

Its MNIST builders need TensorFlow, but its download manager and its register of addresses and
checksums do not, and they share one cache with those builders.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import user_path
from domi_jax.core.threads import global_settings_lock

if TYPE_CHECKING:
    from tensorflow_datasets.core.download.checksums import UrlInfo

SILENT_SECONDS = 30


def download(name: str) -> dict[str, Path]:
    """The local path of each published file of `name`, by file name; cached on disk."""
    import tensorflow_datasets as tfds

    published = published_files(name)
    root = tfds_folder()
    try:
        manager = tfds.download.DownloadManager(
            download_dir=root / "downloads",
            url_infos=published,
            dataset_name=name,
            force_checksums_validation=True,
        )
        with quiet_downloads_with_timeout():
            paths = manager.download({info.filename: url for url, info in published.items()})
    except Exception as error:  # requests, urllib3 and tfds have no base class in common
        wrong_sum = "checksum" in type(error).__name__.lower()
        cause = "a file has the wrong checksum" if wrong_sum else type(error).__name__
        raise DomiError(
            f"tensorflow-datasets could not download {name} into {root} ({cause}); put its four "
            f"IDX files in a folder and pass {keyword('source', 'FOLDER')}"
        ) from error
    return {file: Path(path) for file, path in paths.items()}


def published_files(name: str) -> dict[str, "UrlInfo"]:
    """Size, SHA-256 and file name by address, as tensorflow-datasets registers them."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.download import checksums

    return checksums.load_url_infos(tfds.core.tfds_path(f"url_checksums/{name}.txt"))


def tfds_folder() -> Path:
    return user_path(os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets"))


@contextmanager
def quiet_downloads_with_timeout() -> Iterator[None]:
    """Keep tensorflow-datasets off standard output, and have it give up on a silent server.

    It offers no setting for either, and by itself would wait for ever.
    """
    from tensorflow_datasets.core.download import downloader

    with global_settings_lock, redirect_stdout(sys.stderr):
        retries, open_url = downloader.MAX_RETRIES, downloader._open_with_requests
        downloader.MAX_RETRIES = 2
        downloader._open_with_requests = partial(open_url, timeout=SILENT_SECONDS)
        try:
            yield
        finally:
            downloader.MAX_RETRIES, downloader._open_with_requests = retries, open_url
