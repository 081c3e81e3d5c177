"""The PyTorch definition of each zoo model, for exporting it and for timing PyTorch on it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import detector
import diffusion
import torch
from torch import nn


@dataclass(frozen=True)
class Architecture:
    build: Callable[[], nn.Module]
    inputs: Callable[[int], dict[str, torch.Tensor]]  # batch size -> inputs by name
    outputs: tuple[str, ...] = ("output",)
    afterwards: Callable[[Any], object] | None = None  # Work on the outputs that PyTorch cannot compile.


class Output(nn.Module):
    """Calls a model with named inputs and keeps one field of its result."""

    def __init__(self, model: nn.Module, field: str, names: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.model, self.field, self.names = model, field, names

    def forward(self, first: torch.Tensor, second: torch.Tensor | None = None) -> torch.Tensor:
        if not self.names:
            return self.model(first)[self.field]
        return self.model(**dict(zip(self.names, (first, second), strict=True)))[self.field]


class Tagger(nn.Module):
    """Embedding, two bidirectional recurrent layers, LogSoftmax, ArgMax."""

    def __init__(self, cell: type[nn.RNNBase]) -> None:
        super().__init__()
        self.embed = nn.Embedding(8000, 256)
        self.rnn = cell(256, 256, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(512, 32)

    def forward(self, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        scores = self.head(self.rnn(self.embed(ids))[0]).log_softmax(-1)
        return scores, scores.argmax(-1)


def upscaler() -> nn.Module:
    """SpaceToDepth, eight convolutions, DepthToSpace: a 2x super-resolution network."""
    body = [m for _ in range(6) for m in (nn.Conv2d(64, 64, 3, padding=1), nn.LeakyReLU(0.1))]
    head, tail = nn.Conv2d(12, 64, 3, padding=1), nn.Conv2d(64, 48, 3, padding=1)
    return nn.Sequential(nn.PixelUnshuffle(2), head, *body, tail, nn.PixelShuffle(4))


def vision(name: str, **options: object) -> nn.Module:
    import torchvision

    return torchvision.models.get_model(name, **options)


def timm_model(name: str) -> nn.Module:
    import timm

    return timm.create_model(name)


def hf(cls: str, **config: object) -> nn.Module:
    import transformers

    model = getattr(transformers, cls)
    return model(model.config_class(**config))


def tensor(name: str, *dims: int) -> Callable[[int], dict[str, torch.Tensor]]:
    return lambda batch: {name: torch.randn(batch, *dims)}


def tokens(length: int, mask: bool = True) -> Callable[[int], dict[str, torch.Tensor]]:
    def make(batch: int) -> dict[str, torch.Tensor]:
        ids = {"input_ids": torch.randint(5, 1000, (batch, length))}
        return ids | ({"attention_mask": torch.ones(batch, length, dtype=torch.int64)} if mask else {})

    return make


def noisy_latents(batch: int) -> dict[str, torch.Tensor]:
    context = torch.randn(batch, 77, diffusion.CONTEXT_WIDTH)
    return {"latent": torch.randn(batch, 4, 64, 64), "timestep": torch.randn(batch), "context": context}


IMAGE = tensor("image", 3, 224, 224)
TEXT = ("input_ids", "attention_mask")
HIDDEN = "last_hidden_state"
LLAMA_135M = dict(
    hidden_size=576, intermediate_size=1536, num_hidden_layers=30, num_attention_heads=9,
    num_key_value_heads=3, vocab_size=49152, use_cache=False,
)  # fmt: skip

ZOO = {
    "resnet50": Architecture(lambda: vision("resnet50"), IMAGE),
    "mobilenet_v3": Architecture(lambda: vision("mobilenet_v3_large"), IMAGE),
    "efficientnet_b0": Architecture(lambda: vision("efficientnet_b0"), IMAGE),
    "convnext_tiny": Architecture(lambda: timm_model("convnext_tiny"), IMAGE),
    "deeplab_v3": Architecture(
        lambda: Output(vision("deeplabv3_resnet50", weights_backbone=None), "out"), tensor("image", 3, 512, 512)
    ),
    "upscaler": Architecture(upscaler, tensor("image", 3, 360, 640)),
    "vit_base": Architecture(lambda: timm_model("vit_base_patch16_224"), IMAGE),
    "bert_base": Architecture(lambda: Output(hf("BertModel"), HIDDEN, TEXT), tokens(128)),
    "gpt2": Architecture(lambda: Output(hf("GPT2LMHeadModel", use_cache=False), "logits", TEXT), tokens(128)),
    "llama_135m": Architecture(lambda: Output(hf("LlamaForCausalLM", **LLAMA_135M), "logits", TEXT), tokens(128)),
    "whisper_encoder": Architecture(lambda: Output(hf("WhisperModel").encoder, HIDDEN), tensor("features", 80, 3000)),
    "lstm_tagger": Architecture(lambda: Tagger(nn.LSTM), tokens(64, mask=False), ("scores", "tags")),
    "detector": Architecture(
        lambda: detector.Detector(640), tensor("image", 3, 640, 640), ("output", "candidates"), detector.suppress
    ),
    "diffusion_unet": Architecture(diffusion.UNet, noisy_latents),
}
