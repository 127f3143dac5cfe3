"""A few-shot model: one encoder for support and queries, and a head that compares them."""

from typing import Any

from data_tools import Episode
from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers import Backward, Layer, Linear, attend, attention_loss, one_hot
from tinymatch.models.heads import Matching
from tinymatch.models.task_network import TaskNetwork, task_embedding


class FewShotModel(Layer):
    """An encoder and a head, by default a Matching Network's. TADAM adds two optional parts.

    `task_network` conditions the encoder on each task's support set. `classifier` is the linear
    head over all training classes that co-training and pre-training use; episodes ignore it.
    """

    def __init__(
        self,
        encoder: Layer,
        head: Matching | None = None,
        task_network: TaskNetwork | None = None,
        classifier: Linear | None = None,
    ) -> None:
        self.encoder, self.head = encoder, head or Matching()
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
            conditioning["films"], films_backward = self.task_network(task)

        # One batch, so that support and queries share weights and batch statistics.
        items = xp.concatenate([episode.support, episode.query], axis=1)
        embedded, embed_backward = self.embed(items, training=training, **conditioning)
        scores, head_backward = self.head(embedded[:, size:], embedded[:, :size], labels)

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
        scores, scores_backward = self(episode, training=training)
        voters = self.head.voters(one_hot(episode.support_labels, episode.way))
        loss, loss_backward = attention_loss(scores, same_class(episode.query_labels, voters))
        if self.task_network:
            penalty, penalty_backward = self.task_network.penalty()
            loss = loss + penalty

        def backward(dloss: Array = 1.0) -> None:
            scores_backward(loss_backward(dloss))
            if self.task_network:
                penalty_backward(dloss)

        return loss, backward

    def probabilities(self, episode: Episode) -> Array:
        """P(y | x, S) in evaluation mode: (tasks, queries, way)."""
        voters = self.head.voters(one_hot(episode.support_labels, episode.way))
        return attend(self.infer(episode), voters)[0]


def same_class(query_labels: Array, voters: Array) -> Array:
    """Which voters are of each query's class: booleans (tasks, queries, voters)."""
    return query_labels[:, :, None] == voters.argmax(axis=2)[:, None, :]
