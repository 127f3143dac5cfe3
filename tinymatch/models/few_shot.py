"""A few-shot model: one encoder for support and queries, and a head that compares them."""

from functools import partial
from typing import Any

from data_tools import Episode
from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.errors import TinymatchError
from tinymatch.layers import Backward, Layer, Linear, cosine, one_hot
from tinymatch.layers.base import overrides
from tinymatch.models.heads import Head, Matching
from tinymatch.models.inputs import as_tasks, embed_tasks
from tinymatch.models.model import Model
from tinymatch.models.model import same_class as same_class
from tinymatch.models.task import Task
from tinymatch.models.task_network import TaskNetwork, task_embedding


class FewShotModel(Model):
    """An encoder and a head, by default a Matching Network's. TADAM adds two optional parts.

    `task_network` conditions the encoder on each task's support set. `classifier` is the linear
    head over all training classes that co-training and pre-training use; episodes ignore it.
    """

    def __init__(
        self,
        encoder: Layer,
        head: Layer | None = None,
        task_network: TaskNetwork | None = None,
        classifier: Linear | None = None,
    ) -> None:
        self.encoder = encoder
        self.head: Any = head or Matching()
        self.task_network, self.classifier = task_network, classifier

    def forward(self, episode: Episode, training: bool = False) -> tuple[Array, Backward]:
        """Scores (tasks, queries, voters). The backward pass ends at the parameters."""
        xp = backend.of(episode.support)
        labels = one_hot(episode.support_labels, episode.way)
        size = labels.shape[1]

        conditioning = {}
        if self.task_network:  # TADAM's first pass: look at the support set plainly
            plain, plain_backward = self.embed(episode.support, training=training)
            task, task_backward = task_embedding(plain, labels)
            conditioning["films"], films_backward = self.task_network(task, training=training)

        # One batch, so that support and queries share weights and batch statistics.
        items = xp.concatenate([episode.support, episode.query], axis=1)
        embedded, embed_backward = self.embed(items, training=training, **conditioning)
        support, query = embedded[:, :size], embedded[:, size:]
        scores, head_backward = self.head(query, support, labels, training=training)

        def backward(dscores: Array) -> None:
            dquery, dsupport = head_backward(dscores)
            embed_backward(xp.concatenate([dsupport, dquery], axis=1))
            if self.task_network:  # the second pass has left its gradients in the FiLM layers
                plain_backward(task_backward(films_backward()))

        return scores, backward

    def embed(self, items: Array, **options: Any) -> tuple[Array, Backward]:
        """The encoder, on (tasks, n, ...) -> (tasks, n, d)."""
        tasks, n = items.shape[:2]
        embedded, encoder_backward = self.encoder(
            items.reshape(tasks * n, *items.shape[2:]), **options
        )

        def backward(dembedded: Array) -> None:
            encoder_backward(dembedded.reshape(tasks * n, -1))  # the data needs no gradient

        return embedded.reshape(tasks, n, -1), backward

    def loss(self, episode: Episode, training: bool = True) -> tuple[Array, Backward]:
        """The mean of −log P(y | x, S) over the queries, plus the task network's penalty."""
        loss, loss_backward = super().loss(episode, training)
        if not self.task_network:
            return loss, loss_backward
        penalty, penalty_backward = self.task_network.penalty()

        def backward(dloss: Array = 1.0) -> None:
            loss_backward(dloss)
            penalty_backward(dloss)

        return loss + penalty, backward

    def adapt(
        self,
        support: Any,
        labels: Any,
        way: int | None = None,
        *,
        context: tuple[Any, Any] | None = None,
    ) -> Task:
        """`forward`'s steps as far as the support set decides them.

        `context` is another support set and its labels, for the task network to read instead.
        """
        if not self.is_standard():
            if context:
                raise TinymatchError("A model with its own forward pass takes no other task.")
            return super().adapt(support, labels, way)
        support, labels, way = as_tasks(self, support, labels, way)
        head, embed = self.head, partial(embed_tasks, self.encoder)
        if self.task_network:
            seen, classes, _ = as_tasks(self, *context, way) if context else (support, labels, way)
            task, _ = task_embedding(embed(seen), one_hot(classes, way))
            embed = partial(embed, films=self.task_network.infer(task))
        embedded = embed(support)

        if isinstance(head, Head) and not overrides(type(head), Head, "forward", "infer"):
            summary, voters = head.remember(embedded, labels, way)
            compare = lambda query: head.compare(query, summary)[0]  # noqa: E731
        else:  # a head in one piece
            members = one_hot(labels, way)
            voters = self.voters(Episode(support, labels, support, labels, way)).argmax(axis=2)
            compare = lambda query: head.infer(query, embedded, members)  # noqa: E731
        similarity = getattr(head, "similarity", cosine)
        return Task(embed, compare, voters, way, support.shape[2:], embedded, labels, similarity)

    def is_standard(self) -> bool:
        """Is the forward pass the one above? No shortcut is taken round a subclass's own."""
        return not overrides(type(self), FewShotModel, "forward", "infer", "embed", "voters")

    def voters(self, episode: Episode) -> Array:
        labels = one_hot(episode.support_labels, episode.way)
        if hasattr(self.head, "voters"):
            return self.head.voters(labels)
        # A plain layer scores items or classes. With one item shown twice, their numbers differ.
        xp = backend.of(labels)
        support, classes = (
            xp.concatenate([x[:1], x[:1, :1]], axis=1)
            for x in (episode.support, episode.support_labels)
        )
        trial = Episode(support, classes, support[:, :1], classes[:, :1], episode.way)
        return super().voters(episode) if self.infer(trial).shape[-1] == episode.way else labels
