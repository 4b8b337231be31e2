"""Pretrained models, realistic inputs for them, and their exports by the usual tools.

It needs Transformers, timm, scikit-image for its photographs, and the program espeak-ng for speech.
"""

import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch

Sample = dict[str, np.ndarray]

KINDS = ("float32", "float16", "int8", "int8-per-channel")
TRIED = 3  # samples that the exports are judged on. The others calibrate them.
PHOTOGRAPHS = ("chelsea", "coffee", "astronaut", "rocket", "immunohistochemistry", "retina", "camera", "coins")
SENTENCES = (
    "The film was slow at first, but the last hour made up for everything that came before.",
    "I would not eat there again.",
    "Heavy rain is expected across the north of the country on Tuesday, with floods in low areas.",
    "She plays the violin beautifully.",
    "The committee put off its decision until the new figures have been published.",
    "What a waste of an evening!",
    "To install the package, open a terminal and run the command below.",
    "Prices rose by three percent last year.",
    "He walked along the river until the lights of the town came into view.",
    "This is the best phone I have owned.",
)


class Outputs(torch.nn.Module):
    """A Transformers model with tensors for arguments and a dict of tensors for a result, as exporters need it."""

    def __init__(self, model: Any, inputs: list[str], outputs: list[str], **fixed: Any) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs, self.fixed = model, inputs, outputs, fixed

    def forward(self, first: Any, second: Any = None, third: Any = None) -> dict[str, Any]:
        returned = self.model(**dict(zip(self.inputs, (first, second, third), strict=False)), **self.fixed)
        return {name: returned[name] for name in self.outputs}


class Pretrained(NamedTuple):
    build: Callable[[], Any]
    samples: Callable[[], list[Sample]]
    convolutional: bool = False  # ONNX Runtime advises static quantization for these, and dynamic for transformers
    dynamo: bool = False
    kinds: tuple[str, ...] = KINDS


def photographs(size: int, name: str = "pixel_values") -> list[Sample]:
    from skimage import color, data, transform

    samples = []
    for title in PHOTOGRAPHS:
        image = getattr(data, title)()
        image = transform.resize(color.gray2rgb(image) if image.ndim == 2 else image, (size, size))
        normalized = (image - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        samples.append({name: np.ascontiguousarray(normalized.transpose(2, 0, 1)[None], np.float32)})
    return samples


def padded_batches(repository: str) -> list[Sample]:
    """Returns batches of a long sentence and a short one."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(repository)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    options = {"padding": "max_length", "max_length": 24, "truncation": True, "return_tensors": "np"}
    batches = [tokenizer(list(SENTENCES[k : k + 2]), **options) for k in range(0, len(SENTENCES), 2)]
    return [{name: each[name].astype(np.int64) for name in ("input_ids", "attention_mask")} for each in batches]


def speech() -> list[Sample]:
    from scipy import io, signal
    from transformers import AutoProcessor

    processor, samples = AutoProcessor.from_pretrained("openai/whisper-tiny"), []
    for sentence in SENTENCES[::2]:
        with tempfile.NamedTemporaryFile(suffix=".wav") as file:
            subprocess.run(["espeak-ng", "-w", file.name, sentence], check=True)
            rate, wave = io.wavfile.read(file.name)
        wave = signal.resample_poly(wave / 2**15, 16000, rate)
        features = processor.feature_extractor(wave, sampling_rate=16000, return_tensors="np").input_features
        tokens = processor.tokenizer(" " + sentence, return_tensors="np").input_ids[:, :12]
        samples.append({"input_features": features, "decoder_input_ids": tokens.astype(np.int64)})
    return samples


def from_timm(name: str) -> Any:
    import timm

    return timm.create_model(name, pretrained=True).eval()


def from_transformers(kind: str, repository: str, inputs: list[str], outputs: list[str], **fixed: Any) -> Any:
    import transformers

    model = getattr(transformers, kind).from_pretrained(repository, attn_implementation="eager")
    return Outputs(model, inputs, outputs, **fixed).eval()


def image_model(kind: str, repository: str, outputs: list[str], size: int, **options: Any) -> Pretrained:
    build = partial(from_transformers, kind, repository, ["pixel_values"], outputs)
    return Pretrained(build, partial(photographs, size), **options)


def text_model(kind: str, repository: str, output: str, **fixed: Any) -> Pretrained:
    build = partial(from_transformers, kind, repository, ["input_ids", "attention_mask"], [output], **fixed)
    return Pretrained(build, partial(padded_batches, repository), kinds=(*KINDS, "int8-embeddings"))


def whisper() -> Any:
    inputs = ["input_features", "decoder_input_ids"]
    return from_transformers("AutoModelForSpeechSeq2Seq", "openai/whisper-tiny", inputs, ["logits"], use_cache=False)


MODELS = {
    "resnet18": Pretrained(lambda: from_timm("resnet18.a1_in1k"), lambda: photographs(224, "x"), True, dynamo=True),
    "resnet50": Pretrained(lambda: from_timm("resnet50.a1_in1k"), lambda: photographs(224, "x"), True),
    "minilm": text_model("AutoModel", "sentence-transformers/all-MiniLM-L6-v2", "last_hidden_state"),
    "distilbert": text_model(
        "AutoModelForSequenceClassification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "logits"
    ),
    "distilgpt2": text_model("AutoModelForCausalLM", "distilbert/distilgpt2", "logits", use_cache=False),
    "flan_t5": text_model("T5EncoderModel", "google/flan-t5-small", "last_hidden_state"),
    "dinov2": image_model("AutoModel", "facebook/dinov2-small", ["pooler_output"], 224),
    # These two are slow to run, and so have one int8 export each.
    "detr": image_model(
        "AutoModelForObjectDetection", "facebook/detr-resnet-50", ["logits", "pred_boxes"], 320, kinds=KINDS[:3]
    ),
    "whisper": Pretrained(whisper, speech, dynamo=True, kinds=KINDS[:3]),
}


def export_float32(name: str, sample: Sample, path: Path) -> None:
    model = MODELS[name].build()
    names = {"input_names": list(sample), "output_names": getattr(model, "outputs", ["logits"])}
    tensors = tuple(map(torch.from_numpy, sample.values()))
    torch.onnx.export(model, tensors, path, dynamo=MODELS[name].dynamo, opset_version=18, external_data=False, **names)


def convert(name: str, kind: str, folder: Path, path: Path, kept: list[str]) -> None:
    """Writes the float16 or an int8 form of the float32 export, with some nodes kept in float32."""
    from onnxruntime.quantization import quantize_dynamic, quantize_static
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = onnx.load(folder / "float32.onnx")
    if kind == "float16":
        converted = OnnxModel(convert_float_to_float16(model, keep_io_types=True, node_block_list=kept))
        if kept:
            converted.topological_sort()
            converted.remove_cascaded_cast_nodes()
            converted.remove_useless_cast_nodes()
        onnx.save(converted.model, path)
        return
    options: dict[str, Any] = {"nodes_to_exclude": kept}
    if kind == "int8-per-channel":
        options |= {"per_channel": True, "reduce_range": True}
    if MODELS[name].convolutional:
        feeds = iter(samples_in(folder / "calibration"))
        quantize_static(model, path, SimpleNamespace(get_next=lambda: next(feeds, None)), **options)
    elif kind == "int8-embeddings":
        quantize_dynamic(model, path, **options)
    else:
        quantize_dynamic(model, path, op_types_to_quantize=["MatMul", "Gemm"], **options)


def samples_in(folder: Path) -> list[Sample]:
    return [dict(np.load(each)) for each in sorted(folder.glob("*.npz"))]


def prepare(name: str, folder: Path) -> None:
    """Writes a model's samples and exports, unless they are there."""
    if not (folder / "samples").exists():
        for number, sample in enumerate(MODELS[name].samples()):
            own = folder / ("samples" if number < TRIED else "calibration")
            own.mkdir(parents=True, exist_ok=True)
            np.savez(own / f"{number}.npz", **sample)
    if not (folder / "float32.onnx").exists():
        export_float32(name, samples_in(folder / "samples")[0], folder / "float32.onnx")
    for kind in MODELS[name].kinds[1:]:
        if not (path := folder / f"{kind}.onnx").exists():
            convert(name, kind, folder, path, [])
