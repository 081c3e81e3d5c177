"""One denoising step of a latent diffusion U-Net, built like Stable Diffusion's at two fifths of its width."""

import math

import torch
from torch import nn
from torch.nn import functional

WIDTHS = (128, 256, 512)
TIME_WIDTH = 512
CONTEXT_WIDTH = 768
HEAD_WIDTH = 64


def norm_and_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.GroupNorm(32, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))


class Attention(nn.Module):
    def __init__(self, width: int, context_width: int) -> None:
        super().__init__()
        self.norm, self.out = nn.LayerNorm(width), nn.Linear(width, width)
        self.q, self.k, self.v = (nn.Linear(size, width, bias=False) for size in (width, context_width, context_width))

    def forward(self, x: torch.Tensor, context: torch.Tensor | None = None) -> torch.Tensor:
        own = self.norm(x)
        other = own if context is None else context
        heads = [y.unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2) for y in (self.q(own), self.k(other), self.v(other))]
        return x + self.out(functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))


class Transformer(nn.Module):
    """Over the pixels: self-attention, attention to the prompt, and a gated feed-forward layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.enter, self.leave = nn.GroupNorm(32, width), nn.Linear(width, width), nn.Linear(width, width)
        self.own, self.cross = Attention(width, width), Attention(width, CONTEXT_WIDTH)
        self.widen = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 8 * width))
        self.narrow = nn.Linear(4 * width, width)

    def forward(self, image: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
        x = self.cross(self.own(self.enter(self.norm(image).flatten(2).transpose(1, 2))), context)
        values, gates = self.widen(x).chunk(2, -1)
        x = x + self.narrow(values * functional.gelu(gates))
        return image + self.leave(x).transpose(1, 2).reshape(image.shape)


class Block(nn.Module):
    """A residual block that is told the time, and below the finest level a transformer."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = norm_and_conv(inputs, outputs), norm_and_conv(outputs, outputs)
        self.time = nn.Sequential(nn.SiLU(), nn.Linear(TIME_WIDTH, outputs))
        self.shortcut = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()
        self.transformer = Transformer(outputs) if outputs > WIDTHS[0] else None

    def forward(self, x: torch.Tensor, time: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
        y = self.second(self.first(x) + self.time(time)[:, :, None, None])
        y = self.shortcut(x) + y
        return y if self.transformer is None else self.transformer(y, context)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.time = nn.Sequential(nn.Linear(WIDTHS[0], TIME_WIDTH), nn.SiLU(), nn.Linear(TIME_WIDTH, TIME_WIDTH))
        self.enter, self.leave = nn.Conv2d(4, WIDTHS[0], 3, padding=1), norm_and_conv(WIDTHS[0], 4)
        self.down, self.up = nn.ModuleList(), nn.ModuleList()
        skips = [WIDTHS[0]]
        for width in WIDTHS:
            self.down.extend([Block(skips[-1], width), Block(width, width)])
            skips += [width, width]
            if width != WIDTHS[-1]:
                self.down.append(nn.Conv2d(width, width, 3, 2, 1))
                skips.append(width)
        self.middle = Block(WIDTHS[-1], WIDTHS[-1])
        current = WIDTHS[-1]
        for width in reversed(WIDTHS):
            for _ in range(3):
                self.up.append(Block(current + skips.pop(), width))
                current = width
            if skips:
                self.up.append(nn.Sequential(nn.Upsample(scale_factor=2.0), nn.Conv2d(width, width, 3, padding=1)))

    def forward(self, latent: torch.Tensor, timestep: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
        half = WIDTHS[0] // 2
        angles = timestep[:, None] * torch.exp(torch.arange(half, device=latent.device) * (-math.log(10000) / half))
        time = self.time(torch.cat([angles.cos(), angles.sin()], 1).to(latent.dtype))

        skips = [self.enter(latent)]
        for layer in self.down:
            skips.append(layer(skips[-1], time, context) if isinstance(layer, Block) else layer(skips[-1]))
        x = self.middle(skips[-1], time, context)
        for layer in self.up:
            x = layer(torch.cat([x, skips.pop()], 1), time, context) if isinstance(layer, Block) else layer(x)
        return self.leave(x)
