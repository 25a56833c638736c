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
SHARD_INDEX = f"{WEIGHTS}.index.json"
SHORT_NAMES = {
    "dinov2": "facebook/dinov2-small",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass
class ModelFiles:
    """A file from the hub is fetched once, when it is first asked for.

    Attributes:
        name: a hub name, or the absolute path of a folder or of a lone safetensors file.
        revision: on the hub, the commit that all files come from.
        used: the files that were found, by name.
        offline: the hub has not answered, so only its cache is asked from then on.
    """

    name: str
    revision: str | None = None
    used: dict[str, Path] = field(default_factory=dict)
    offline: bool = False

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
                f"timm/resnet18.a1_in1k, and none of {', '.join(SHORT_NAMES)}"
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
            raise self._unreached() if self.offline else DomiError(f"{self.name} has no {file}")
        return path

    def weights(self) -> list[Path]:
        """The one file, or its shards."""
        if self.find(WEIGHTS) or (index := self.settings(SHARD_INDEX)) is None:
            return [self.require(WEIGHTS)]
        places = index.get("weight_map") if isinstance(index, dict) else None
        shards = sorted(set(map(str, places.values()))) if isinstance(places, dict) else []
        if not shards or any(Path(shard).name != shard for shard in shards):
            raise DomiError(f"the {SHARD_INDEX} of {self.name} does not name files beside it")
        return list(map(self.require, shards))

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

        found = self._cached(file)
        if found is None and not self.offline:
            if file == WEIGHTS:
                notices.info("Downloading the weights of %s.", self.name)
            try:
                found = hub.hf_hub_download(self.name, file, revision=self.revision)
            except Exception as error:  # the hub client's errors share no base class
                self._after_failure(error)
        if not isinstance(found, str):  # it may be the cache's mark for a file that does not exist
            return None
        self.revision = Path(found).parents[file.count("/")].name
        return Path(found)

    def _cached(self, file: str) -> object:
        import huggingface_hub as hub

        try:
            return hub.try_to_load_from_cache(self.name, file, revision=self.revision)
        except (OSError, ValueError) as error:
            raise DomiError(f"cannot look {self.name} up in the hub's cache: {error}") from error

    def _after_failure(self, error: Exception) -> None:
        """Returns only if the model can be taken to lack the file."""
        from huggingface_hub import errors

        # The client reports some of the hub's refusals as a failure to connect.
        response = getattr(error.__cause__, "response", getattr(error, "response", None))
        if isinstance(error, errors.GatedRepoError):
            raise DomiError(
                f"{self.name} is a gated model: accept its terms on its page of the Hugging Face "
                "hub, and log in with `hf auth login`"
            ) from error
        if isinstance(error, errors.RevisionNotFoundError):
            raise DomiError(
                f"the Hugging Face hub no longer has {self.name} at the commit {self.revision}; "
                "give a folder with a copy of it"
            ) from error
        refused = getattr(response, "status_code", None) in (401, 403)
        if refused or isinstance(error, errors.RepositoryNotFoundError):
            raise DomiError(
                f"{self.name} is no folder here, and the Hugging Face hub offers no such model; "
                "check the spelling, or for a private model log in with `hf auth login`"
            ) from error
        unreached = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not unreached:
            return
        has_weights = any(isinstance(self._cached(file), str) for file in (WEIGHTS, SHARD_INDEX))
        if not (unreached and has_weights):
            raise self._unreached(f" ({type(error).__name__})") from error
        self.offline = True
        notices.info("The hub is out of reach, so %s is used as its cache has it.", self.name)

    def _unreached(self, cause: str = "") -> DomiError:
        return DomiError(
            f"{self.name} is no folder here, and cannot be fetched from the Hugging Face hub"
            f"{cause}. On a machine with a network, run `hf download {self.name} --local-dir "
            f"FOLDER` for its {WEIGHTS} and its .json files; then copy that folder here, and give "
            "its path in place of the name"
        )
