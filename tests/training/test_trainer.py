"""What a step does with its settings, against the same update written out."""

from unittest import mock

import numpy as np
import pytest

import tinymatch as tm
from data_tools import Dataset, Split
from tinymatch.checkpoints import Checkpoint
from tinymatch.training import trainer as trainer_module

pytestmark = pytest.mark.usefixtures("no_curves")


@pytest.fixture
def plain(tiny):
    """θ ← θ − 0.1 g."""
    sgd = {"algorithm": "sgd", "momentum": 0, "rate": 0.1, "schedule": "constant", "warmup": 0}
    return tiny.replace(encoder="linear", **sgd)


def one_step(config, data):
    """Each parameter before a step, and what the step took off it."""
    model = tm.build_model(config, data)
    model.encoder.steps[1].bias.value += 0.5  # so that decaying it would show
    before = model.arrays()
    tm.Trainer(model, data, config).step()
    return before, {name: before[name] - after for name, after in model.arrays().items()}


def norm(arrays):
    return np.linalg.norm(np.concatenate([a.ravel() for a in arrays]))


@pytest.mark.parametrize("setting", ["weight_decay", "shrink"])
def test_decay_takes_rate_times_strength_off_matrices_alone(setting, plain, blobs):
    before, usual = one_step(plain, blobs)
    _, decayed = one_step(plain.replace(**{setting: 0.5}), blobs)
    for name, weight in before.items():
        extra = 0.1 * 0.5 * weight if weight.ndim == 2 else 0
        np.testing.assert_allclose(decayed[name] - usual[name], extra, atol=1e-6, err_msg=name)


def test_clipping_bounds_decay_but_not_shrinking(plain, blobs):
    clipped = plain.replace(clip=0.01)
    before, usual = one_step(plain, blobs)
    _, bounded = one_step(clipped, blobs)
    for name, change in usual.items():
        np.testing.assert_allclose(bounded[name], change * 1e-3 / norm(usual.values()), atol=1e-6)
    _, decayed = one_step(clipped.replace(weight_decay=5), blobs)
    assert norm(decayed.values()) == pytest.approx(1e-3, rel=1e-2)
    _, shrunk = one_step(clipped.replace(shrink=5), blobs)
    name = "encoder.steps.1.weight"
    np.testing.assert_allclose(shrunk[name] - bounded[name], 0.5 * before[name], atol=1e-6)


def test_each_tensor_is_clipped_by_itself(plain, blobs):
    _, changes = one_step(plain.replace(clip=0.01, clip_each=True), blobs)
    assert [norm([c]) for c in changes.values()] == pytest.approx([1e-3] * 3, rel=1e-2)


def test_cotraining_labels_each_item_with_its_own_class(plain, rng):
    labels = rng.permutation(np.arange(60) % 10)
    split = Split(labels[:, None].astype(np.float32), labels)  # an item is its class's number
    data, config = Dataset(split, split, split), plain.replace(cotraining=True)
    loss = trainer_module.classification_loss
    with mock.patch.object(trainer_module, "classification_loss", side_effect=loss) as spy:
        tm.Trainer(tm.build_model(config, data), data, config).step()
    *_, items, told = spy.call_args.args
    assert len(set(told)) > 5
    np.testing.assert_equal(told, items[:, 0])


def test_two_trainers_share_one_model(plain, blobs):
    alone, shared = (tm.build_model(plain, blobs) for _ in range(2))
    only, first, second = (tm.Trainer(m, blobs, plain) for m in (alone, shared, shared))
    for step, trainer in enumerate([first, second, first]):
        trainer.steps_done = step
        trainer.step(), only.step()
        np.testing.assert_equal(shared.arrays(), alone.arrays())


def test_drawing_changes_nothing_and_updating_draws_nothing(tiny, blobs):
    config = tiny.replace(cotraining=True, flip=True)
    whole, halves = (tm.Trainer(tm.build_model(config, blobs), blobs, config) for _ in range(2))
    halves.draw()
    batches = halves.draw()
    with mock.patch("numpy.random.default_rng", side_effect=AssertionError):
        loss = halves.update(batches)
    assert loss == whole.step()
    np.testing.assert_equal(halves.model.arrays(), whole.model.arrays())


def test_a_turned_image_is_labelled_with_its_class_and_its_turn(tiny, blobs):
    config = tiny.replace(pretrain_steps=5, auxiliary_turns=True, augment=False)
    trainer = tm.Trainer(tm.build_model(config, blobs), blobs, config)
    (batch,), loss = trainer.draw(), trainer_module.classification_loss
    with mock.patch.object(trainer_module, "classification_loss", side_effect=loss) as spy:
        trainer.update([batch])
    *_, items, told = spy.call_args.args
    assert set(told % 4) == {0, 1, 2, 3}
    np.testing.assert_equal(told // 4, blobs.train.labels[batch.indices])
    for item, index, turns in zip(items, batch.indices, told % 4, strict=True):
        np.testing.assert_allclose(item, np.rot90(blobs.train.items[index], turns) / 255, atol=1e-6)


def test_a_turned_crop_is_a_square_of_the_turned_image(tiny, blobs):
    config = tiny.replace(pretrain_steps=5, auxiliary_turns=True, jitter=0)
    config = config.replace(encoder="resnet12", crop=9)
    trainer = tm.Trainer(tm.build_model(config, blobs), blobs, config)
    (batch,), loss = trainer.draw(), trainer_module.classification_loss
    with mock.patch.object(trainer_module, "classification_loss", side_effect=loss) as spy:
        trainer.update([batch])
    *_, items, told = spy.call_args.args
    for item, index, turns in zip(items, batch.indices, told % 4, strict=True):
        turned = np.rot90(blobs.train.items[index], turns) / 255
        squares = np.lib.stride_tricks.sliding_window_view(turned, (9, 9, turned.shape[2]))
        assert np.abs(squares - item).max(axis=(3, 4, 5)).min() < 1e-6


def test_only_an_encoder_that_reads_any_size_trains_on_crops(tiny, blobs):
    with pytest.raises(tm.TinymatchError, match="conv4 encoder suits one size"):
        tm.build_model(tiny.replace(crop=16), blobs)


def test_a_cosine_classifier_learns_the_classes_and_is_saved(tiny, blobs, tmp_path, no_curves):
    config = tiny.replace(pretrain_steps=99, classifier_scale=15, steps=40, width=16, eval_every=0)
    model = tm.build_model(config, blobs)
    history = tm.fit(model, blobs, config, out=tmp_path).history
    assert history[-1]["loss"] < history[0]["loss"] / 2
    loaded = Checkpoint.load(tmp_path).model()
    assert loaded.classifier.alpha == 15
    np.testing.assert_equal(loaded.arrays(), model.arrays())
    linear = config.replace(classifier_scale=0, init=str(tmp_path), steps=1)
    assert tm.fit(tm.build_model(linear, blobs), blobs, linear).step == 1


def test_cotrainings_own_optimiser_decays_the_encoder_alone(plain, blobs):
    def after_its_batch(**settings):
        config = plain.replace(cotraining=True, separate=True, **settings)
        trainer = tm.Trainer(tm.build_model(config, blobs), blobs, config)
        trainer.update(trainer.draw()[:1])
        assert not trainer.optimiser.memory["velocity"].any()
        return trainer.model.arrays()

    without, decayed = after_its_batch(), after_its_batch(weight_decay=0.1)
    changed = [name for name in without if not np.array_equal(without[name], decayed[name])]
    assert changed == ["encoder.steps.1.weight"]


def test_a_run_with_two_optimisers_resumes_bit_for_bit(tiny, blobs, tmp_path, interrupt_at):
    config = tiny.replace(cotraining=True, separate=True, auxiliary_turns=True, growth=2)
    whole, broken = (tm.build_model(config, blobs) for _ in range(2))
    tm.fit(whole, blobs, config)
    with interrupt_at(6), pytest.raises(KeyboardInterrupt):
        tm.fit(broken, blobs, config, out=tmp_path)
    tm.fit(broken := tm.build_model(config, blobs), blobs, config, out=tmp_path, resume=True)
    np.testing.assert_equal(broken.arrays(), whole.arrays())
    assert broken.encoder.film_widths == (4, 8, 16, 32)
