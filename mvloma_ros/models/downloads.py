"""Other people's weights: where they come from, and how they get onto this machine."""

import logging
from dataclasses import dataclass
from pathlib import Path

import torch

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.files import replacing
from mvloma_ros.models.tensors import read_tensors

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class WeightsFile:
    source: str
    """A URL up to the file's name, or a Hugging Face repository."""
    name: str = "model.safetensors"
    pin: str | None = None
    """The file's SHA-256 or, on Hugging Face, a revision."""
    restriction: str = ""
    """Its licence, if that forbids commercial use."""

    @property
    def relative_path(self) -> Path:
        """Within a folder of weights."""
        return Path(self.name) if "://" in self.source else Path(self.source, self.name)

    def find(self, folder: Path | None) -> Path:
        """In `folder` if there is one, and then never online; else in the cache, or downloaded."""
        if folder is None:
            return self.cached() or (self._from_url() if "://" in self.source else self._from_hub())
        if not (folder / self.relative_path).is_file():
            raise InputError(f"{folder} has no {self.relative_path}; `mvloma download` fetches it")
        return folder / self.relative_path

    def cached(self) -> Path | None:
        if "://" in self.source:
            return self._url_cache if self._url_cache.is_file() else None
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(self.source, self.name, revision=self.pin)
        return Path(found) if isinstance(found, str) else None

    @property
    def _url_cache(self) -> Path:
        return Path(torch.hub.get_dir(), "mvloma", self.name)

    def _from_url(self) -> Path:
        self._announce()
        self._url_cache.parent.mkdir(parents=True, exist_ok=True)
        try:
            with replacing(self._url_cache) as scratch:
                torch.hub.download_url_to_file(f"{self.source}/{self.name}", str(scratch), self.pin)
                read_tensors(scratch)  # without a checksum, only this notices a cut transfer
        except Exception as error:
            raise self._unavailable(error) from error
        return self._url_cache

    def _from_hub(self) -> Path:
        from huggingface_hub import hf_hub_download

        self._announce()
        try:
            return Path(hf_hub_download(self.source, self.name, revision=self.pin))
        except Exception as error:
            raise self._unavailable(error) from error

    def _announce(self) -> None:
        if self.restriction:
            logger.warning("%s is for non-commercial use only (%s)", self.source, self.restriction)
        logger.info("Downloading %s/%s, once", self.source, self.name)

    def _unavailable(self, error: Exception) -> InputError:
        cause = (str(error) or type(error).__name__).splitlines()[0][:120]
        return InputError(
            f"cannot download {self.source}/{self.name} ({cause}); connect to the internet once, "
            "set weights_folder to what `mvloma download` wrote elsewhere, or use mvloma-xs"
        )
