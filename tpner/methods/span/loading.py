"""Opening a saved `tpner` model on the backend that suits the machine."""

import logging
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from safetensors.numpy import load_file

from tpner.extras import report_missing_extra
from tpner.inference.arrays import Array
from tpner.inference.backend import Backend, resolves_to_cpu
from tpner.inference.heads import HeadWeights
from tpner.inference.prompts import Prompts
from tpner.inference.recognizer import LoadRequest
from tpner.inference.subwords import SubwordTokenizer
from tpner.inference.weights import (
    ENCODER_GRAPH,
    TOPICS_FILE,
    TYPE_ENCODER_FILE,
    StoredWeights,
    TrainingRecord,
)
from tpner.lda.topics import read_topics
from tpner.methods.span.recognizer import SpanRecognizer
from tpner.settings import SpanSettings

log = logging.getLogger(__name__)


def load_recognizer(request: LoadRequest, settings: SpanSettings) -> SpanRecognizer:
    """A CPU runs the ONNX graphs, unless `request` asks for full precision."""
    directory, schema = request.directory, request.schema
    subwords, heads = SubwordTokenizer.load(directory), HeadWeights.load(directory)
    topics = read_topics(directory / TOPICS_FILE)
    prompts = Prompts.build(schema, topics, settings, subwords)
    if len(heads.weight) != len(schema.model_types):
        raise ValueError(f"{len(schema.model_types)} types, but weights for {len(heads.weight)}")
    backend: Backend
    wants_graphs = not request.full_precision and resolves_to_cpu(request.device)
    if wants_graphs and has_onnx_runtime() and (directory / ENCODER_GRAPH).is_file():
        from tpner.inference.onnx_backend import OnnxBackend

        backend = OnnxBackend(directory, subwords, hidden_size=heads.weight.shape[-1])
    else:
        backend = _load_torch_backend(request, settings, subwords)
    return SpanRecognizer(
        backend=backend,
        weights=StoredWeights(directory),
        heads=heads,
        type_encoder=read_type_encoder(directory),
        schema=schema,
        topics=topics,
        settings=settings,
        record=TrainingRecord.load(directory, prompts.list_texts()),
    )


def read_type_encoder(directory: Path) -> Mapping[str, Array] | None:
    path = directory / TYPE_ENCODER_FILE
    return load_file(path) if path.is_file() else None


@cache
def has_onnx_runtime() -> bool:
    """Log one notice if it is missing."""
    if find_spec("onnxruntime") is None:
        log.warning(
            "onnxruntime is not installed (it has no build for Python 3.15), so prediction runs in "
            "torch, which is slower. Python 3.14 has the fast backend."
        )
        return False
    return True


def _load_torch_backend(
    request: LoadRequest, settings: SpanSettings, subwords: SubwordTokenizer
) -> Backend:
    with report_missing_extra("train"):
        from tpner.nn.backbone import load_trained_bart
        from tpner.nn.device import select_device
        from tpner.nn.prompt_decoder import SpanDecoder
        from tpner.nn.torch_backend import TorchBackend

    device, bart = select_device(request.device), load_trained_bart(request.directory)
    decoder = SpanDecoder(bart)
    decoder.load_pointer(request.directory)
    full_precision = request.full_precision or settings.precision == "full"
    return TorchBackend(bart, decoder, subwords, device, full_precision=full_precision)
