"""The files of a pretrained model, in a folder or on the Hugging Face hub."""

import hashlib
import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike, read_bytes, user_path
from domi_jax.core.progress import notices

WEIGHTS = "model.safetensors"
SHARD_INDEX = f"{WEIGHTS}.index.json"
SHORT_NAMES = {
    "dinov2": "facebook/dinov2-small",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
COMBINATIONS = {"vision": ("dinov2+middle", "timm/resnet18.a1_in1k")}
"""The short names of several encoders side by side."""
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def is_short_name(name: str, names: Collection[str]) -> bool:
    """A model's folder of that name comes first."""
    return name in names and not Path(name, "config.json").exists()


@dataclass
class ModelFiles:
    """A file from the hub is fetched once, when it is first asked for.

    Attributes:
        name: a hub name, or the absolute path of a folder or of a lone safetensors file.
        revision: on the hub, the commit that all files come from.
        used: the files that have been found so far, by name.
        offline: the hub has not answered, so from then on only its local cache is used.
    """

    name: str
    revision: str | None = None
    used: dict[str, Path] = field(default_factory=dict)
    offline: bool = False

    @classmethod
    def of(cls, given: PathLike) -> "ModelFiles":
        path, name = user_path(given), str(given)
        if is_short_name(name, SHORT_NAMES):
            return cls(SHORT_NAMES[name])
        if path.exists():
            has_config = path.name == WEIGHTS and (path.parent / "config.json").exists()
            return cls(str((path.parent if has_config else path).absolute()))
        if path.suffix == ".safetensors" or not _HUB_NAME.fullmatch(name):
            raise DomiError(
                f"{name} is no folder or safetensors file, no hub name such as "
                f"timm/resnet18.a1_in1k, and none of {', '.join([*COMBINATIONS, *SHORT_NAMES])}"
            )
        return cls(name)

    def find(self, file: str) -> Path | None:
        """The path of one of the model's files, or None if it has no such file."""
        local = Path(self.name)
        if not local.is_absolute():
            path = self._from_hub(file)
        elif local.is_dir():
            path = local / file
        else:
            path = local if file == WEIGHTS else None
        if path is None or not path.is_file():
            return None
        self.used[file] = path
        return path

    def require(self, file: str) -> Path:
        if (path := self.find(file)) is None:
            raise (
                self._unreachable_error()
                if self.offline
                else DomiError(f"{self.name} has no {file}")
            )
        return path

    def weights(self) -> list[Path]:
        """The file of weights, or all of its shards."""
        if self.find(WEIGHTS) or (index := self.read_json(SHARD_INDEX)) is None:
            return [self.require(WEIGHTS)]
        weight_map = index.get("weight_map") if isinstance(index, dict) else None
        shards = sorted(set(map(str, weight_map.values()))) if isinstance(weight_map, dict) else []
        if not shards or any(Path(shard).name != shard for shard in shards):
            raise DomiError(f"the {SHARD_INDEX} of {self.name} does not name files beside it")
        return list(map(self.require, shards))

    def read_json(self, file: str) -> Any:
        """The content of a JSON file, or None if the model has none."""
        if (path := self.find(file)) is None:
            return None
        try:
            return json.loads(read_bytes(path))
        except (ValueError, RecursionError) as error:
            raise DomiError(f"{path} is not valid JSON: {error}") from error

    def checksum(self) -> str:
        """A digest of all `used` files, so that it also changes with the preprocessing."""
        digest = hashlib.sha256()
        for name, path in sorted(self.used.items()):
            with path.open("rb") as file:
                digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def _from_hub(self, file: str) -> Path | None:
        import huggingface_hub as hub

        location = self._cached(file)
        if location is None and not self.offline:
            if file == WEIGHTS:
                notices.info("Downloading the weights of %s.", self.name)
            try:
                location = hub.hf_hub_download(self.name, file, revision=self.revision)
            except Exception as error:  # the hub client's errors share no base class
                self._explain_failure(error)
        if not isinstance(location, str):  # the cache also marks files that do not exist
            return None
        self.revision = Path(location).parents[file.count("/")].name
        return Path(location)

    def _cached(self, file: str) -> object:
        import huggingface_hub as hub

        try:
            return hub.try_to_load_from_cache(self.name, file, revision=self.revision)
        except (OSError, ValueError) as error:
            raise DomiError(f"cannot look {self.name} up in the hub's cache: {error}") from error

    def _explain_failure(self, error: Exception) -> None:
        """Raise the message for a failed download, unless the model simply lacks the file."""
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
        unreachable = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not unreachable:
            return
        has_weights = any(isinstance(self._cached(file), str) for file in (WEIGHTS, SHARD_INDEX))
        if not (unreachable and has_weights):
            raise self._unreachable_error(f" ({type(error).__name__})") from error
        self.offline = True
        notices.info("The hub is out of reach, so %s is used as its cache has it.", self.name)

    def _unreachable_error(self, cause: str = "") -> DomiError:
        return DomiError(
            f"{self.name} is no folder here, and cannot be fetched from the Hugging Face hub"
            f"{cause}. On a machine with a network, run `hf download {self.name} --local-dir "
            f"FOLDER` for its {WEIGHTS} and its .json files; then copy that folder here, and give "
            "its path in place of the name"
        )
