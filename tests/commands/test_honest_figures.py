"""A figure is what it claims to be, or comes with a plain word that it is not."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tinymatch as tm
from data_tools import Dataset, Split, load_fc100, load_folder, sample_episode
from tinymatch.checkpoints import Checkpoint
from tinymatch.checkpoints.trained_on import MOST_MARKS, TrainedOn
from tinymatch.training.first_statistics import start_statistics

QUICK = "--steps 2 --test-episodes 10 --set val_episodes=5 --set width=4 --json"
FOLDER = f"train --dataset folder {QUICK} --tasks 1 --set size=16"


@pytest.fixture
def write(blobs, tmp_path):
    def classes(folder, numbers):
        for c in numbers:
            (tmp_path / folder / f"c{c}").mkdir(parents=True)
            for i, item in enumerate(blobs.train.items[blobs.train.labels == c]):
                Image.fromarray(item[:, :, 0]).save(tmp_path / folder / f"c{c}/{i}.png")

    return classes


@pytest.fixture
def trained(write, run):
    """The training classes of a run, in r, on the 20 classes in d."""
    write("d", range(20))
    assert json.loads(run(f"{FOLDER} --data d --out r")[1])["seen_classes"] == 0
    return load_folder("d", size=16).train.names


def evaluate(run, line):
    status, out, err = run(f"evaluate {line} --episodes 10 --json")
    return json.loads(out) if status == 0 else err


def test_copied_and_renamed_training_classes_are_not_test_classes(trained, write, run):
    for i, name in enumerate(trained[:8]):
        shutil.copytree(f"d/{name}", f"other/new{i}", ignore=shutil.ignore_patterns("[0-4].png"))
    assert "trained on 2 of these 2 classes" in evaluate(run, "r --data other --way 2")
    assert evaluate(run, "r --data other --way 2 --seen allow")["seen_classes"] == 2
    assert "2 of them were trained on" in run("evaluate r --data other --seen allow")[1]

    write("other", range(20, 23))
    assert "8 of these 11 classes" in evaluate(run, "r --data other --split all")
    rest = evaluate(run, "r --data other --split all --seen skip")
    write("new", range(20, 23))
    assert rest == evaluate(run, "r --data new --split all")
    assert (rest["way"], rest["seen_classes"]) == (3, 0)


def test_five_new_classes_are_scored_whole(trained, write, run):
    write("new", range(20, 25))
    assert "--split all" in evaluate(run, "r --data new")
    assert evaluate(run, "r --data new --split all")["way"] == 5
    assert "every answer is right" in evaluate(run, "r --way 1")


def test_a_run_remembers_what_its_first_weights_were_trained_on(trained, run):
    result = json.loads(run(f"{FOLDER} --data d --init r --set split_seed=1 --out second")[1])
    leaked = set(trained) & set(load_folder("d", size=16, seed=1).test.names)
    assert result["seen_classes"] == len(leaked) > 0
    assert f"trained on {len(leaked)} of these 5" in evaluate(run, "second")


def test_an_older_checkpoint_says_that_it_cannot_know(trained, write, run):
    replace(Checkpoint.load("r"), trained_on=None).save("old.npz")
    assert evaluate(run, "old.npz") == evaluate(run, "r") | {"seen_classes": None}
    assert "includes the classes" in evaluate(run, "old.npz --split all")
    write("new", range(20, 25))
    status, _, err = run("evaluate old.npz --data new --split all --episodes 5")
    assert (status, "cannot tell" in err) == (0, True)


def test_a_large_data_set_is_recorded_compactly(rng):
    labels = np.repeat(np.arange(22), [20_000, *[600] * 20, 2])
    items = rng.random((len(labels), 3))
    record = TrainedOn.of(Dataset(Split(items, labels), None, None))
    assert len(record.marks) <= MOST_MARKS
    assert record.seen_in(Split(items, labels)).tolist() == list(range(22))
    assert not len(record.seen_in(Split(items + 1, labels)))


def test_fc100s_stray_duplicates_do_not_condemn_its_test_classes(real_data):
    data = load_fc100(real_data / "cifar100")
    record = TrainedOn.of(data)
    assert [len(record.seen_in(part)) for part in (data.train, data.val, data.test)] == [60, 0, 0]


@pytest.mark.parametrize("split", ["hashed", "shuffled"])
def test_trained_words_are_never_scored_as_test_words(split, run, rng):
    words = [a + b + c for a in "bdfgklmn" for b in "aeiou" for c in "prstvz"]
    text = " ".join(" ".join(rng.choice(words, 8)).capitalize() + "." for _ in range(3000))
    Path("text").write_text(text)
    shuffled = "--set word_split=shuffled" if split == "shuffled" else ""
    assert run(f"train --dataset text --data text {QUICK} {shuffled} --out r")[0] == 0
    Path("text").write_text(f"Aardvark. {text}")
    result = evaluate(run, "r")
    assert result["seen_classes"] == 0 if split == "hashed" else "was trained on" in result


def test_a_run_on_the_released_split_of_words_resumes_under_todays_preset(run, rng):
    words = [a + b + c for a in "bdfgklmn" for b in "aeiou" for c in "prstvz"]
    Path("text").write_text("\n".join(" ".join(rng.choice(words, 8)) for _ in range(3000)))
    config = tm.preset("text", path="text", way=5, steps=2, eval_every=0, test_episodes=5)
    first = tm.train_and_test(config.replace(word_split="shuffled"), "r")
    assert tm.train_and_test(config, "r", resume=True)["accuracy"] == first["accuracy"]


def test_own_arrays_are_not_recorded_as_glyphs(blobs, tiny, run):
    tm.fit(tm.build_model(tiny, blobs), blobs, tiny, out="r", progress_bar=False)
    assert Checkpoint.load("r").config.data.dataset == "arrays"
    assert "your own arrays" in evaluate(run, "r")
    assert "your own arrays" in run("train --resume --out r")[2]
    assert evaluate(run, "r --dataset glyphs")["dataset"] == "glyphs"


@pytest.mark.parametrize("more", ["", "--eval-every 0", "--test-episodes 0"])
def test_a_collapsed_run_says_so(more, run, caplog):
    line = f"train --set size=16 --set width=8 --way 10 --steps 20 --test-episodes 200 {more}"
    assert "at chance" in run(f"{line} --set algorithm=sgd --set rate=100")[1]
    assert caplog.text.count("try a lower rate") == 1
    caplog.clear()
    assert json.loads(run(f"{line} --json")[1])["at_chance"] is False
    assert not caplog.text


def test_a_collapsed_scale_is_at_chance_though_the_best_match_is_right(caplog, run):
    line = "train --set size=16 --set width=8 --way 5 --steps 1 --test-episodes 200 --json"
    result = json.loads(run(f"{line} --scale 1e-30")[1])
    assert result["accuracy"] > 0.3
    assert result["at_chance"]
    assert "loss 1.609, where guessing gives 20.0% and 1.609" in caplog.text
    assert json.loads(run(f"{line} --scale 20")[1])["at_chance"] is False


def test_early_validation_sees_what_training_does(rng):
    config = tm.preset(way=20, steps=30, eval_every=30, schedule="constant", augment=False)
    data = tm.load_dataset(config)
    data = replace(data, val=data.val.select(range(25)))
    model, plain = tm.build_model(config, data), tm.build_model(config, data)
    progress = tm.fit(model, data, config, progress_bar=False)
    trainer = tm.Trainer(plain, data, config)  # with statistics that start at 0 and 1
    losses = [trainer.step() for _ in range(30)]
    assert progress.history[-1]["loss"] == pytest.approx(np.mean(losses[20:]))

    def overstated(unit):
        outputs = unit.conv.infer(sample_episode(data.train, rng, way=60).support[0])
        return np.median(unit.norm.running_variance.value / outputs.var(axis=(0, 1, 2)))

    assert 0.5 < overstated(model.encoder.units[0]) < 2
    assert overstated(plain.encoder.units[0]) > 20
    unsettled = tm.measure_accuracy(plain, data.val, episodes=200).accuracy
    assert progress.best_accuracy > unsettled + 0.08


def test_only_statistics_that_have_seen_no_data_are_started(blobs, tiny):
    config = tiny.replace(conditioning=True)
    model = tm.build_model(config, blobs)
    trained, fresh = model.encoder.units[0].norm, model.encoder.units[0].conditioned_norm
    trained.running_variance.value[:] = 2
    start_statistics(model, tm.Trainer(model, blobs, config))
    assert (trained.running_variance.value == 2).all()
    assert (fresh.running_variance.value < 0.5).all()
    assert trained.momentum == fresh.momentum == 0.1
