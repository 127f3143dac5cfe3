"""A few-shot model in four steps, each with its backward pass.

    condition(support, labels)       TADAM's first pass; for the others, nothing
    embed(items)                     one encoder, for support and queries alike
    head.summarise(support, labels)  all that depends on the support set alone
    head.compare(query, summary)     each query by itself

`forward` runs them on a whole episode. `adapt` runs them as far as the support set decides them.
"""

from typing import Any

from data_tools import Episode
from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers import Backward, Layer, in_mode, one_hot
from tinymatch.models.heads import Matching
from tinymatch.models.inputs import as_tasks
from tinymatch.models.model import Embed, Model
from tinymatch.models.one_piece import poll_one_piece
from tinymatch.models.task import Task
from tinymatch.models.task_network import TaskNetwork, task_embedding
from tinymatch.shortcuts import for_inference, shortcut


class FewShotModel(Model):
    """An encoder and a head, by default a Matching Network's. TADAM adds two optional parts.

    `task_network` conditions the encoder on each task's support set. `classifier` is the
    head over all training classes that co-training and pre-training use; episodes ignore it.
    """

    def __init__(
        self,
        encoder: Layer,
        head: Layer | None = None,
        task_network: TaskNetwork | None = None,
        classifier: Layer | None = None,
    ) -> None:
        self.encoder = encoder
        self.head: Any = head or Matching()
        self.task_network, self.classifier = task_network, classifier

    def forward(self, episode: Episode, training: bool = False) -> tuple[Array, Backward]:
        """Scores (tasks, queries, voters). The backward pass ends at the parameters."""
        xp, size = backend.of(episode.support), episode.support.shape[1]
        labels = one_hot(episode.support_labels, episode.way)
        conditioning, condition_backward = self.condition(episode.support, labels, training)
        # One batch, so that support and queries share batch statistics.
        items = xp.concatenate([episode.support, episode.query], axis=1)
        embedded, embed_backward = self.embed(items, training=training, **conditioning)
        support, query = embedded[:, :size], embedded[:, size:]
        scores, head_backward = self.head(query, support, labels, training=training)

        def backward(dscores: Array) -> None:
            dquery, dsupport = head_backward(dscores)
            embed_backward(xp.concatenate([dsupport, dquery], axis=1))
            condition_backward()

        return scores, backward

    def condition(
        self, support: Array, labels: Array, training: bool = False
    ) -> tuple[dict[str, Any], Backward]:
        """The encoder's options for each task: FiLM layers, from an unconditioned pass."""
        if not self.task_network:
            return {}, lambda: None
        plain, plain_backward = self.embed(support, training=training)
        task, task_backward = task_embedding(plain, labels)
        films, films_backward = self.task_network(task, training=training)

        def backward() -> None:  # the conditioned pass has left its gradients in the FiLM layers
            plain_backward(task_backward(films_backward()))

        return {"films": films}, backward

    def embed(self, items: Array, **options: Any) -> tuple[Array, Backward]:
        """The encoder, on (tasks, n, ...) -> (tasks, n, d), or a feature map in place of d."""
        tasks, n, *item = items.shape
        embedded, encoder_backward = self.encoder(items.reshape(tasks * n, *item), **options)

        def backward(dembedded: Array) -> None:
            encoder_backward(dembedded.reshape(embedded.shape))  # the data needs no gradient

        return embedded.reshape(tasks, n, *embedded.shape[1:]), backward

    @shortcut(Model.adapt, skips=("forward", "poll", "head.forward"))
    def adapt(self, support: Any, labels: Any, way: int | None = None) -> Task:
        """Condition, embed and summarise now. A query is then embedded and compared."""
        support, labels, way = as_tasks(self, support, labels, way)
        embed = self.embedder(support, labels, way)
        summary, _ = in_mode(
            self.head.summarise, embed(support), one_hot(labels, way), training=False
        )
        voters = self.voters(Episode(support, labels, support, labels, way)).argmax(axis=2)

        def poll(query: Array) -> tuple[Array, Array]:
            return in_mode(self.head.compare, embed(query), summary, training=False)[0], voters

        return Task(poll, support, way)

    def embedder(self, support: Array, labels: Array, way: int) -> Embed:
        model = for_inference(self)
        conditioning, _ = model.condition(support, one_hot(labels, way))
        return lambda items: model.embed(items, training=False, **conditioning)[0]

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

    def voters(self, episode: Episode) -> Array:
        if not hasattr(self.head, "voters"):
            return super().voters(episode)
        return self.head.voters(one_hot(episode.support_labels, episode.way))

    def poll(self, episode: Episode, training: bool = False) -> tuple[Array, Array, Backward]:
        if not hasattr(self.head, "voters"):
            return poll_one_piece(super().poll, episode, training)
        return super().poll(episode, training)
