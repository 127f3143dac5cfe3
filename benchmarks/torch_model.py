"""Our models again in PyTorch, as fast as we know how to write them in eager mode.

Images are channels-last, Conv-4 pools before its ReLU, FiLM rides on batch norm's own γ and β,
the LSTMs are the built-in ones, and inference folds batch norm into the filters. Each module
starts from our layer's weights, so a test can check that both compute the same loss.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tinymatch import Conv4, FewShotModel, Prototypes, layers
from tinymatch.models.conv_norm import ConvNorm
from tinymatch.models.task_network import FilmGenerator

Film = tuple[Tensor, Tensor]


def parameter(ours: layers.Buffer) -> nn.Parameter:
    return nn.Parameter(torch.tensor(ours.value))


def linear(ours: layers.Linear) -> nn.Linear:
    theirs = nn.Linear(*ours.weight.value.shape)
    theirs.weight = nn.Parameter(torch.tensor(ours.weight.value.T.copy()))
    theirs.bias = parameter(ours.bias)
    return theirs


def load_cell(theirs: nn.Module, suffix: str, ours: layers.LSTMCell) -> None:
    def reordered(array: Any) -> Tensor:
        i, f, o, g = np.split(array.T, 4)
        return torch.tensor(np.concatenate([i, f, g, o]))

    weight, bias = reordered(ours.linear.weight.value), reordered(ours.linear.bias.value)
    values = weight[:, : ours.inputs], weight[:, ours.inputs :], bias, 0 * bias
    for name, value in zip(["weight_ih", "weight_hh", "bias_ih", "bias_hh"], values, strict=True):
        theirs.get_parameter(name + suffix).data.copy_(value)


class Unit(nn.Module):
    """Convolution, batch norm and, for one task, FiLM."""

    statistics: Tensor  # (plain or conditioned, mean or variance, channels)

    def __init__(self, ours: ConvNorm) -> None:
        super().__init__()
        weight = torch.tensor(ours.conv.weight.value).permute(3, 2, 0, 1)
        self.weight = nn.Parameter(weight.clone(memory_format=torch.channels_last))
        self.gamma, self.beta = parameter(ours.norm.gamma), parameter(ours.norm.beta)
        self.register_buffer("statistics", torch.tensor([[0.0], [1]]).repeat(2, 1, len(weight)))
        self.folded: Film | None = None

    def forward(self, x: Tensor, film: Film | None, conditioned: bool) -> Tensor:
        gamma: Tensor = self.gamma
        beta: Tensor = self.beta
        padding = self.weight.shape[2] // 2
        if film:
            gamma, beta = film[0] * gamma, film[0] * beta + film[1]
        mean, variance = self.statistics[int(conditioned)].data
        if self.training:
            self.folded = None
            y = F.conv2d(x, self.weight, padding=padding)
            return F.batch_norm(y, mean, variance, gamma, beta, training=True)
        if conditioned or self.folded is None:
            scale = gamma * torch.rsqrt(variance + 1e-5)
            folded = self.weight * scale[:, None, None, None], beta - scale * mean
            if conditioned:
                return F.conv2d(x, *folded, padding=padding)
            self.folded = folded
        return F.conv2d(x, *self.folded, padding=padding)


class Encoder(nn.Module):
    def __init__(self, ours: Any) -> None:
        super().__init__()
        self.residual = not isinstance(ours, Conv4)
        blocks = ours.blocks if self.residual else [ours]
        self.units = nn.ModuleList(Unit(unit) for block in blocks for unit in block.units)
        self.shortcuts = nn.ModuleList(Unit(block.shortcut) for block in blocks if self.residual)

    def forward(self, images: Tensor, films: Sequence[Film] = ()) -> Tensor:
        x = block_input = images.permute(0, 3, 1, 2)  # channels-last, with no copy
        for k, unit in enumerate(self.units):
            x = unit(x, films[k] if films else None, bool(films))
            if not self.residual:
                x = F.relu(F.max_pool2d(x, 2), inplace=True)
            elif k % 3 < 2:
                x = F.silu(x, inplace=not self.training)
            else:
                x = x.add_(self.shortcuts[k // 3](block_input, None, bool(films)))
                x = F.silu(x, inplace=not self.training)
                x = block_input = F.max_pool2d(x, 2, ceil_mode=True) if k < 11 else x.mean((2, 3))
        return x if self.residual else x.permute(0, 2, 3, 1).flatten(1)


class Generator(nn.Module):
    def __init__(self, ours: FilmGenerator) -> None:
        super().__init__()
        self.first, self.second, self.third = map(linear, (ours.first, ours.second, ours.third))
        self.gain = parameter(ours.gain)

    def forward(self, task: Tensor) -> Any:
        v1 = F.silu(self.first(task))
        v2 = F.silu(self.second(v1) + v1)
        return self.gain * (self.third(v2) + v2)


class Model(nn.Module):
    """A `FewShotModel` for one task a step."""

    def __init__(self, ours: FewShotModel) -> None:
        super().__init__()
        head, task_network = ours.head, ours.task_network
        self.encoder, self.log_alpha = Encoder(ours.encoder), parameter(head.scale.log_alpha)
        self.prototypes, self.similarity = isinstance(head, Prototypes), head.similarity
        self.classifier = linear(ours.classifier) if ours.classifier else None
        generators = task_network.gammas + task_network.betas if task_network else []
        self.generators = nn.ModuleList(map(Generator, generators))
        self.penalty = task_network.penalty_weight if task_network else 0
        self.read_steps = 0
        if head.support_context and head.query_context:
            d, self.read_steps = head.query_context.cell.width, head.query_context.steps
            self.bilstm, self.cell = nn.LSTM(d, d, bidirectional=True), nn.LSTMCell(2 * d, d)
            load_cell(self.bilstm, "_l0", head.support_context.rightward.cell)
            load_cell(self.bilstm, "_l0_reverse", head.support_context.leftward.cell)
            load_cell(self.cell, "", head.query_context.cell)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        """P(y | x, S). `images` are the support set, with one-hot `labels`, then the queries."""
        size, means = len(labels), (labels / labels.sum(0)).T
        films = []
        if self.generators:
            task = (means @ self.encoder(images[:size])).mean(0)
            made = [generator(task) for generator in self.generators]
            half = len(made) // 2
            films = [(1 + g, b) for g, b in zip(made[:half], made[half:], strict=True)]
        embedded = self.encoder(images, films)
        support, query = embedded[:size], embedded[size:]
        if self.prototypes:
            support = means @ support
        if self.read_steps:
            support = support + sum(self.bilstm(support[:, None])[0][:, 0].chunk(2, dim=1))
            h, c = query, torch.zeros_like(query)
            for _ in range(self.read_steps):
                read = (h @ support.T).softmax(1) @ support
                h, c = self.cell(torch.cat([query, read], dim=1), (h, c))
                h = h + query
            query = h
        if self.similarity is layers.cosine:
            scores = F.normalize(query) @ F.normalize(support).T
        else:
            scores = -(
                torch.cdist(query, support) ** (1 if self.similarity is layers.euclidean else 2)
            )
        attention: Tensor = (self.log_alpha.exp() * scores).softmax(1)
        return attention if self.prototypes else attention @ labels

    def loss(self, images: Tensor, labels: Tensor, answers: Tensor) -> Tensor:
        loss = F.nll_loss(self(images, labels).clamp_min(1e-30).log(), answers)
        if self.generators:
            gains = torch.stack([generator.get_parameter("gain") for generator in self.generators])
            loss = loss + self.penalty / 2 * gains.square().sum()
        return loss
