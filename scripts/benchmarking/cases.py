"""What is measured, and the files that it needs."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SKELETONS = sorted((ROOT / "models/zoo").glob("*.skeleton"))
ARCHITECTURES = (
    "resnet50", "mobilenet_v3", "efficientnet_b0", "convnext_tiny", "deeplab_v3", "upscaler",
    "vit_base", "bert_base", "gpt2", "llama_135m", "whisper_encoder", "lstm_tagger", "detector", "diffusion_unet",
)  # fmt: skip
# The LSTM would flatter the means, and the last two are judged on their own.
IN_THE_MEANS = ARCHITECTURES[: ARCHITECTURES.index("lstm_tagger")]
LARGE_IMAGES = ("deeplab_v3", "upscaler", "detector", "diffusion_unet")  # Their large batch is 8.


@dataclass(frozen=True)
class Case:
    architecture: str
    precision: str
    batch: int

    def __str__(self) -> str:
        return f"{self.architecture}:{self.precision}:{self.batch}"

    @property
    def exports(self) -> list[Path]:
        return [path for path in SKELETONS if path.name.split(".")[0] == self.architecture]


GROUPS = {
    "fp16, batch 1": [Case(name, "fp16", 1) for name in ARCHITECTURES],
    "fp16, large batch": [Case(name, "fp16", 8 if name in LARGE_IMAGES else 32) for name in ARCHITECTURES],
    "fp32 and tf32": [
        Case(name, precision, batch)
        for precision, batch in (("fp32", 1), ("tf32", 1), ("tf32", 32))
        for name in ("resnet50", "bert_base")
    ],
}
CASES = [case for group in GROUPS.values() for case in group]
