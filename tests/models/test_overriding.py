"""What a user overrides is what runs: in training, in evaluation and on the fast engine."""

import numpy as np
import pytest

import tinymatch as tm
from data_tools import load_episode, sample_episode
from tinymatch.engines import on_engine
from tinymatch.layers import Linear, attend, class_means, cosine, flatten


def negated(output, backward):
    return -output, lambda dy: backward(-dy)


class Contrary(tm.FewShotModel):
    def forward(self, episode, training=False):
        return negated(*super().forward(episode, training))


class UpsideDown(tm.FewShotModel):
    def embed(self, items, **options):
        return super().embed(items[:, :, ::-1], **options)


class Mirror:
    def forward(self, x, training=False):
        return super().forward(x[:, :, ::-1], training=training)


class MirroredConv4(Mirror, tm.Conv4):
    pass


class MirroredResNet(Mirror, tm.ResNet12):
    pass


class MirroredChain(Mirror, tm.Sequential):
    pass


class ContraryHead(tm.Prototypes):
    def forward(self, query, support, labels):
        return negated(*super().forward(query, support, labels))


class ContrarySummary(tm.Prototypes):
    def summarise(self, support, labels):
        return negated(*super().summarise(support, labels))


class ScoresItems(tm.Layer):
    def forward(self, query, support, labels):
        return cosine(query, support)


class ScoresClasses(tm.Layer):
    def forward(self, query, support, labels):
        means, means_backward = class_means(support, labels)
        scores, cosine_backward = cosine(query, means)

        def backward(dscores):
            dquery, dmeans = cosine_backward(dscores)
            return dquery, means_backward(dmeans)

        return scores, backward


def conv(rng, kind=tm.Conv4):
    return kind(1, rng, width=6)


def linear(rng, kind=tm.Sequential):
    return kind(flatten, Linear(256, 16, rng))


MODELS = {
    "forward": lambda rng: Contrary(linear(rng)),
    "embed": lambda rng: UpsideDown(linear(rng)),
    "conv4": lambda rng: tm.FewShotModel(conv(rng, MirroredConv4)),
    "resnet": lambda rng: tm.FewShotModel(conv(rng, MirroredResNet)),
    "sequential": lambda rng: tm.FewShotModel(linear(rng, MirroredChain)),
    "head": lambda rng: tm.FewShotModel(linear(rng), ContraryHead()),
    "summary": lambda rng: tm.FewShotModel(linear(rng), ContrarySummary()),
    "plain head, items": lambda rng: tm.FewShotModel(linear(rng), ScoresItems()),
    "plain head, classes": lambda rng: tm.FewShotModel(linear(rng), ScoresClasses()),
}


@pytest.mark.parametrize("shot", [1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_evaluation_measures_the_forward_pass(name, shot, blobs, rng):
    model, drawn = MODELS[name](rng), blobs.test.draw(np.random.default_rng(0), 3, shot, 2, 7)
    episode = load_episode(blobs.test.items, drawn)
    for _ in range(40 if name in ("conv4", "resnet") else 0):  # for the running statistics
        model(sample_episode(blobs.train, rng), training=True)
    expected, _ = attend(model(episode)[0], model.voters(episode))
    np.testing.assert_allclose(on_engine(model).probabilities(episode), expected, atol=1e-5)
    score = tm.measure_accuracy(model, blobs.test, way=3, shot=shot, queries=2, episodes=7)
    truth = np.take_along_axis(expected, drawn.query_labels[..., None], 2)
    assert score.loss == pytest.approx(-np.log(truth).mean(), rel=1e-4)


@pytest.mark.parametrize("head", [ScoresItems, ScoresClasses])
def test_a_plain_layer_serves_as_a_head(head, blobs, tiny, rng, tmp_path):
    model = tm.FewShotModel(linear(rng), head())
    config = tiny.replace(steps=40, eval_every=20, jitter=0)
    tm.fit(model, blobs, config, out=tmp_path, progress_bar=False)
    assert tm.measure_accuracy(model, blobs.test, episodes=50).accuracy > 0.6  # chance is 0.2


def test_an_adapt_of_ones_own_gets_the_items_themselves(blobs, rng):
    class Own(tm.FewShotModel):
        def adapt(self, support, labels, way=None):
            assert support.shape[2:] == (16, 16, 1)
            return super().adapt(support, (labels + 1) % way, way)

    plain = tm.FewShotModel(linear(rng))
    assert tm.measure_accuracy(plain, blobs.test, episodes=50).accuracy > 0.4
    assert tm.measure_accuracy(Own(plain.encoder), blobs.test, episodes=50).accuracy < 0.2


@pytest.mark.parametrize("all_pairs", [False, True])
def test_every_part_hears_the_mode(all_pairs, blobs, tiny, rng):
    heard = []

    class Options(tm.Layer):
        def forward(self, x, **options):
            heard.append(options.get("training", False))
            return x, lambda dy: dy

    class Listening(tm.Matching):
        def forward(self, query, support, labels, training=False):
            heard.append(training)
            return super().forward(query, support, labels)

    model = tm.FewShotModel(tm.Sequential(linear(rng), Options()), Listening())
    tm.Trainer(model, blobs, tiny.replace(all_pairs=all_pairs)).step()
    tm.measure_accuracy(model, blobs.test, episodes=1)
    assert heard == [True, True, False, False]


def test_all_pairs_does_not_skip_a_forward_pass(blobs, tiny, rng):
    with pytest.raises(tm.TinymatchError, match="all_pairs=false"):
        tm.Trainer(Contrary(linear(rng)), blobs, tiny.replace(all_pairs=True))


def test_scores_of_the_wrong_shape_get_a_message(blobs, rng):
    class Short(tm.FewShotModel):
        def forward(self, episode):
            return super().forward(episode)[0][..., :2], None

    model = Short(linear(rng))
    with pytest.raises(tm.TinymatchError, match="a column for each class"):
        model.loss(sample_episode(blobs.train, rng))
    with pytest.raises(tm.TinymatchError, match="a column for each class"):
        tm.measure_accuracy(model, blobs.test, episodes=1)
