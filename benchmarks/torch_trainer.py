"""`Trainer.step` in PyTorch. It shares our sampler's indices; the rest is PyTorch's own."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.torch_model import Model
from data_tools import Dataset, Split, random_affines
from tinymatch import Config, FewShotModel
from tinymatch.backend import Array
from tinymatch.training.schedules import cotraining_chance


class TorchTrainer:
    def __init__(
        self, model: FewShotModel, dataset: Dataset[Split], config: Config, compiled: bool = False
    ) -> None:
        self.config, self.source = config, dataset.train
        self.device = "cuda" if config.run.backend == "cupy" else "cpu"
        torch.backends.cudnn.benchmark = True
        self.model = Model(model).to(self.device)
        if compiled:
            self.model.encoder.compile(dynamic=False)
        self.items = self._tensor(dataset.train.items)
        self.optimiser = torch.optim.Adam(
            self.model.parameters(), config.optimiser.rate, fused=True
        )
        self.steps_done = 0
        self._fixed_episode = self._episode(np.random.default_rng(0))[:2]

    def step(self) -> Tensor:
        run = self.config.run
        rng = np.random.default_rng([run.seed, 1, self.steps_done])
        if not self.model.training:
            self.model.train()
        if self.model.classifier and rng.random() < cotraining_chance(self.steps_done, run.steps):
            chosen = rng.integers(len(self.items), size=self.config.episode.auxiliary_batch)
            logits = self.model.classifier(self.model.encoder(self._load(chosen, rng)))
            self._update(F.cross_entropy(logits, self._tensor(self.source.labels[chosen]).long()))
        loss = self.model.loss(*self._episode(rng))
        self._update(loss)
        self.steps_done += 1
        return loss.detach()

    @torch.inference_mode()
    def infer(self) -> Tensor:
        if self.model.training:
            self.model.eval()
        probabilities: Tensor = self.model(*self._fixed_episode)
        return probabilities

    def device_bytes(self) -> int:
        return torch.cuda.max_memory_reserved()

    def synchronise(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def _update(self, loss: Tensor) -> None:
        torch.autograd.backward(loss)
        self.optimiser.step()
        self.optimiser.zero_grad()

    def _episode(self, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        size = self.config.episode
        drawn = self.source.draw(rng, size.way, size.shot, size.queries)
        images = self._load(np.concatenate([drawn.support[0], drawn.query[0]]), rng)
        labels = self._tensor(np.eye(size.way, dtype=np.float32)[drawn.support_labels[0]])
        return images, labels, self._tensor(drawn.query_labels[0]).long()

    def _load(self, indices: Array, rng: np.random.Generator) -> Tensor:
        data = self.config.data
        images = self.items.index_select(0, self._tensor(indices))
        if data.augment and data.flip:
            flipped = self._tensor(np.flatnonzero(rng.random(len(indices)) < 0.5))
            images[flipped] = images[flipped].flip(2)
        images = images.float().div_(255)
        if data.augment and data.jitter:
            planes = images.permute(0, 3, 1, 2)
            affines = self._tensor(random_affines(rng, len(indices), data.jitter))
            grid = F.affine_grid(affines, list(planes.shape), align_corners=False)
            warped = F.grid_sample(planes, grid, align_corners=False).permute(0, 2, 3, 1)
            images = warped.reshape(-1).view(images.shape)  # channels-last strides, even if grey
        return images

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.device)
