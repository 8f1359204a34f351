"""Which weights training starts from."""

from pathlib import Path
from typing import NamedTuple

from tpner import storage
from tpner.config import read_json
from tpner.export import shipped
from tpner.inference.hub import locate_backbone
from tpner.inference.weights import BART_CONFIG, TYPE_ENCODER_FILE
from tpner.settings import CHINESE_BERT, NetworkSettings, Settings
from tpner.storage import Metadata
from tpner.text.tokens import Language


class StartingPoint(NamedTuple):
    settings: Settings
    """With the default backbone filled in."""
    directory: Path | None = None
    metadata: Metadata | None = None
    """Set if `directory` is a tpner model."""
    keeps_heads: bool = False
    """Whether that model is of the same family, and its encoder is kept whole."""

    @property
    def can_encode_types(self) -> bool:
        return bool(
            self.keeps_heads and self.directory and (self.directory / TYPE_ENCODER_FILE).is_file()
        )


def resolve_starting_point(settings: Settings, family: str, language: Language) -> StartingPoint:
    """Locate the backbone, and download it if need be."""
    if not isinstance(settings, NetworkSettings):
        return StartingPoint(settings)
    if (name := settings.backbone or settings.default_backbone(language)) is None:
        return StartingPoint(settings)
    settings = settings.model_copy(update={"backbone": name})
    # The default needs no download once the shipped weights are in the cache.
    directory = None if settings.pretrained and name == CHINESE_BERT else locate_backbone(name)
    if directory is None or (settings.pretrained and shipped.is_base_model(directory)):
        directory = shipped.build_shipped_model("chinese", name)
    if not storage.is_model_directory(directory):
        return StartingPoint(settings, directory)
    directory = storage.open_model_directory(directory)
    metadata, config = storage.read_metadata(directory), read_json(directory / BART_CONFIG)
    sizes = {"encoder_layers": "encoder_layers", "feed_forward_size": "encoder_ffn_dim"}
    is_whole = all((getattr(settings, k, None) or config[v]) >= config[v] for k, v in sizes.items())
    return StartingPoint(
        settings, directory, metadata, is_whole and metadata.manifest.family == family
    )
