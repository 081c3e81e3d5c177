"""A YOLO-style detector of YOLOv8s's proportions: a CSP backbone, a path-aggregation neck and an anchor-free head."""

import torch
from torch import nn
from torch.nn import functional

CLASSES = 80
BINS = 16  # Of the distribution that gives each side of a box.
STRIDES = (8, 16, 32)
CANDIDATES = 1000  # The best boxes of an image, which go on to non-maximum suppression.
MOST_DETECTIONS = 300
OVERLAP_THRESHOLD = 0.65


def conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)
    nn.init.kaiming_normal_(layer.weight)  # With the default, untrained activations fade until all scores tie.
    return nn.Sequential(layer, nn.SiLU())


class CrossStage(nn.Module):
    """Half of the channels go through a chain of bottlenecks, and every link's result is concatenated."""

    def __init__(self, inputs: int, outputs: int, depth: int, residual: bool) -> None:
        super().__init__()
        self.width, self.residual = outputs // 2, residual
        self.enter, self.leave = conv(inputs, outputs), conv((2 + depth) * self.width, outputs)
        self.links = nn.ModuleList(
            nn.Sequential(conv(self.width, self.width, 3), conv(self.width, self.width, 3)) for _ in range(depth)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = list(self.enter(x).split([self.width, self.width], 1))
        for link in self.links:
            parts.append(parts[-1] + link(parts[-1]) if self.residual else link(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class PoolingPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter, self.leave = conv(channels, channels // 2), conv(2 * channels, channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.leave(torch.cat(parts, 1))


def branch(inputs: int, width: int, outputs: int) -> nn.Module:
    return nn.Sequential(conv(inputs, width, 3), conv(width, width, 3), nn.Conv2d(width, outputs, 1))


def stage(inputs: int, depth: int) -> nn.Module:
    return nn.Sequential(conv(inputs, 2 * inputs, 3, 2), CrossStage(2 * inputs, 2 * inputs, depth, residual=True))


class Detector(nn.Module):
    """Gives every anchor's box and scores, and the candidates as rows of four corners and a score."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList([
            nn.Sequential(conv(3, 32, 3, 2), stage(32, 1), stage(64, 2)),
            stage(128, 2),
            nn.Sequential(stage(256, 1), PoolingPyramid(512)),
        ])  # fmt: skip
        self.up = nn.ModuleList(CrossStage(3 * width, width, 1, residual=False) for width in (256, 128))
        self.shrink = nn.ModuleList(conv(width, width, 3, 2) for width in (128, 256))
        self.down = nn.ModuleList(CrossStage(3 * width, 2 * width, 1, residual=False) for width in (128, 256))
        self.sides = nn.ModuleList(branch(width, 64, 4 * BINS) for width in (128, 256, 512))
        self.scores = nn.ModuleList(branch(width, 128, CLASSES) for width in (128, 256, 512))
        self.expectation = nn.Conv2d(BINS, 1, 1, bias=False)
        self.expectation.weight.data[:] = torch.arange(BINS).view(1, BINS, 1, 1)
        self.size = size

    def anchors(self, like: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The centre of each, as [2, anchors] in pixels, and its stride."""
        centres, strides = [], []
        for stride in STRIDES:
            line = (torch.arange(self.size // stride, device=like.device).to(like.dtype) + 0.5) * stride
            centres.append(torch.stack(torch.meshgrid(line, line, indexing="xy")).flatten(1))
            strides.append(torch.full_like(centres[-1][0], stride))
        return torch.cat(centres, 1), torch.cat(strides)

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        fine = self.stages[0](image)
        middle = self.stages[1](fine)
        coarse = self.stages[2](middle)
        middle = self.up[0](torch.cat([functional.interpolate(coarse, scale_factor=2.0), middle], 1))
        fine = self.up[1](torch.cat([functional.interpolate(middle, scale_factor=2.0), fine], 1))
        middle = self.down[0](torch.cat([self.shrink[0](fine), middle], 1))
        coarse = self.down[1](torch.cat([self.shrink[1](middle), coarse], 1))

        levels = [
            torch.cat([sides(x), scores(x)], 1).flatten(2)
            for x, sides, scores in zip((fine, middle, coarse), self.sides, self.scores, strict=True)
        ]
        bins, logits = torch.cat(levels, 2).split([4 * BINS, CLASSES], 1)
        centres, strides = self.anchors(image)
        distances = self.expectation(bins.unflatten(1, (4, BINS)).transpose(1, 2).softmax(1)).flatten(1, 2) * strides
        before, after = distances.split([2, 2], 1)
        boxes, scores = torch.cat([centres - before, centres + after], 1), logits.sigmoid()

        best, places = scores.amax(1).topk(CANDIDATES)
        corners = boxes.transpose(1, 2).gather(1, places.unsqueeze(2).expand(-1, -1, 4))
        return torch.cat([boxes, scores], 1), torch.cat([corners, best.unsqueeze(2)], 2)


def suppress(outputs: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
    """The detections of all images. Their number depends on the data, so no CUDA graph can hold this."""
    import torchvision

    kept = [
        rows[torchvision.ops.nms(rows[:, :4], rows[:, 4], OVERLAP_THRESHOLD)[:MOST_DETECTIONS]]
        for rows in outputs[1].float()
    ]
    return torch.cat(kept)
