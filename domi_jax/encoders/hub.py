"""The files of a pretrained model, in a folder or on the Hugging Face hub."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike, read_bytes
from domi_jax.core.progress import notices

WEIGHTS = "model.safetensors"
SHORT_NAMES = {
    "dinov2": "facebook/dinov2-small",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
}
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass
class ModelFiles:
    """A file from the hub is fetched once, when it is first asked for.

    Attributes:
        name: a hub name, or the absolute path of a folder or of a lone safetensors file.
        revision: on the hub, the commit that all files come from.
        used: the files that were found, by name.
    """

    name: str
    revision: str | None = None
    used: dict[str, Path] = field(default_factory=dict)

    @classmethod
    def of(cls, given: PathLike, revision: str | None = None) -> "ModelFiles":
        path, name = Path(given).expanduser(), str(given)
        if name in SHORT_NAMES and not (path / "config.json").exists():
            return cls(SHORT_NAMES[name], revision)
        if path.exists():
            beside = path.name == WEIGHTS and (path.parent / "config.json").exists()
            return cls(str((path.parent if beside else path).absolute()))
        if path.suffix == ".safetensors" or not _HUB_NAME.fullmatch(name):
            raise DomiError(
                f"{name} is no folder or safetensors file, no hub name such as "
                f"timm/resnet18.a1_in1k, and neither {' nor '.join(SHORT_NAMES)}"
            )
        return cls(name, revision)

    def find(self, file: str) -> Path | None:
        place = Path(self.name)
        if not place.is_absolute():
            path = self._from_hub(file)
        else:
            path = place / file if place.is_dir() else place if file == WEIGHTS else None
        if path is None or not path.is_file():
            return None
        self.used[file] = path
        return path

    def require(self, file: str) -> Path:
        if (path := self.find(file)) is None:
            raise DomiError(f"{self.name} has no {file}")
        return path

    def settings(self, file: str) -> Any:
        """The content of a JSON file, or None if the model has none."""
        if (path := self.find(file)) is None:
            return None
        try:
            return json.loads(read_bytes(path))
        except (ValueError, RecursionError) as error:
            raise DomiError(f"{path} is not valid JSON: {error}") from error

    def checksum(self) -> str:
        """Of all files that were used, so it changes with the preprocessing too."""
        digest = hashlib.sha256()
        for name, path in sorted(self.used.items()):
            with path.open("rb") as file:
                digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def _from_hub(self, file: str) -> Path | None:
        import huggingface_hub as hub
        from huggingface_hub import errors

        try:
            found = hub.try_to_load_from_cache(self.name, file, revision=self.revision)
            if found is None:
                if file == WEIGHTS:
                    notices.info("Downloading the weights of %s.", self.name)
                found = hub.hf_hub_download(self.name, file, revision=self.revision)
        except Exception as error:  # the hub client's errors share no base class
            unreached = isinstance(error, errors.LocalEntryNotFoundError)
            if isinstance(error, errors.EntryNotFoundError) and not unreached:
                return None
            raise DomiError(
                f"{self.name} is no folder here, and cannot be fetched from the Hugging Face hub "
                f"({type(error).__name__}). On a machine with a network, run `hf download "
                f"{self.name} --local-dir FOLDER` for its {WEIGHTS} and its .json files; then "
                "copy that folder here, and give its path in place of the name"
            ) from error
        if not isinstance(found, str):  # the cache knows that there is no such file
            return None
        self.revision = Path(found).parents[file.count("/")].name
        return Path(found)
