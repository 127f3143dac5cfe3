"""Omniglot's loader, on a miniature copy and on the real one."""

import shutil

import numpy as np
import pytest
from PIL import Image

from data_tools import DataError, load_lake_runs, load_omniglot, omniglot

MINIATURE = {
    "images_background": ["Latin/character01", "Hebrew/character01", "Bengali/character01"],
    "images_evaluation": ["Gurmukhi/character41", "Gurmukhi/character42", "ULOG/character01"],
}


def save_drawing(file, column):
    """A 1-bit page with one thin upright line."""
    page = np.ones((105, 105), dtype=bool)
    page[10:60, column] = False
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(page).save(file)


def all_ink(drawing, size):
    return np.full((size, size, 1), 255, dtype=np.uint8)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(omniglot, "CHARACTERS", dict.fromkeys(MINIATURE, 3))
    monkeypatch.setattr(omniglot, "DRAWERS", 2)
    for part, characters in MINIATURE.items():
        for i, drawer in np.ndindex(3, 2):
            name = f"{i:04}_{drawer + 1:02}.png"
            save_drawing(tmp_path / "data" / part / characters[i] / name, 20 + 9 * i + drawer)
    return tmp_path / "data"


@pytest.fixture
def zips(folder, tmp_path):
    for part in MINIATURE:
        shutil.make_archive(tmp_path / "zips" / part, "zip", folder, part)
    return tmp_path / "zips"


def test_zips_and_untidy_folders_agree_and_stay_untouched(folder, zips):
    (folder / "images_background/Latin/character01/._0000_01.png").write_bytes(b"junk")
    before = sorted(folder.parent.rglob("*"))
    a, b, c = (load_omniglot(path, rotations=False) for path in (folder, zips, str(zips)))
    assert a.train.names == b.train.names == ("Gurmukhi/character41", "Latin/character01")
    assert a.test.names == ("Gurmukhi/character42", "ULOG/character01")
    assert np.array_equal(a.train.items, b.train.items)
    assert np.array_equal(a.train.items, c.train.items)
    assert sorted(folder.parent.rglob("*")) == before


def test_thin_lines_survive_resizing_as_ink(folder):
    ink = load_omniglot(folder, rotations=False).val.items.sum(axis=(1, 2, 3)) / 255
    np.testing.assert_allclose(ink, 50 * (28 / 105) ** 2, rtol=0.3)


def test_which_splits_are_rotated_and_mirrored(folder):
    usual = load_omniglot(folder, mirrors=True)
    assert [len(part.names) for part in (usual.train, usual.val, usual.test)] == [16, 8, 8]
    lake = load_omniglot(folder, split="background")
    assert {name.split("/")[0] for name in lake.train.names} == {"Latin", "Hebrew"}
    assert len(lake.train.names) == 8
    assert lake.val.names == ("Bengali/character01",)
    assert lake.test.names == tuple(MINIATURE["images_evaluation"])


def test_the_cache_follows_the_files_and_the_preparation(folder):
    first = load_omniglot(folder).val.items
    assert load_omniglot(folder, prepare=all_ink).val.items.min() == 255
    for k in (1, 2):  # two functions of one name
        data = load_omniglot(folder, prepare=lambda *given, k=k: all_ink(*given) // k)
        assert data.val.items.max() == 255 // k
    save_drawing(folder / "images_background/Hebrew/character01/0001_01.png", 90)
    assert not np.array_equal(load_omniglot(folder).val.items, first)


def test_missing_and_damaged_copies_are_explained(folder, zips, tmp_path):
    def refused(path, message):
        with pytest.raises(DataError, match=message):
            load_omniglot(path)

    refused(tmp_path / "nowhere", "does not exist")
    archive = zips / "images_evaluation.zip"
    archive.write_bytes(archive.read_bytes()[:500])
    refused(zips, "images_evaluation.zip is truncated")
    archive.unlink()
    refused(zips, "neither images_evaluation.zip")
    drawing = folder / "images_background/Latin/character01/0000_01.png"
    drawing.write_bytes(drawing.read_bytes()[:50])
    refused(folder, "0000_01.png is not a readable PNG")
    drawing.unlink()
    refused(folder, "Latin/character01 has 1 drawings, not 2")
    shutil.rmtree(drawing.parent)
    refused(folder, "2 characters, not 3")


def test_lake_runs_follow_their_answer_files(tmp_path, monkeypatch):
    monkeypatch.setattr(omniglot, "RUNS", 1)
    monkeypatch.setattr(omniglot, "RUN_WAY", 3)
    lines = []
    for item, answer in enumerate([2, 3, 1], 1):
        pair = f"run01/test/item{item:02}.png", f"run01/training/class{answer:02}.png"
        for name in pair:
            save_drawing(tmp_path / name, 20 * answer)
        lines.append(" ".join(pair))
    (tmp_path / "run01/class_labels.txt").write_text("\n".join(lines))
    runs = load_lake_runs(tmp_path)
    assert runs.query_labels.tolist() == [[1, 2, 0]]
    assert np.array_equal(runs.query[0], runs.support[0, [1, 2, 0]])
    (tmp_path / "run01/class_labels.txt").write_text(lines[0])
    with pytest.raises(DataError, match="no answer for run01/test/item02"):
        load_lake_runs(tmp_path)


def test_the_real_split_is_the_published_one(real_data, monkeypatch, tmp_path):
    # Only names matter here, and decoding 32,460 drawings would take most of the time.
    monkeypatch.setenv("TINYMATCH_CACHE", str(tmp_path))
    monkeypatch.setattr(omniglot, "_decode", lambda _, __, files, *___: np.ones((len(files), 1, 1)))
    data = load_omniglot(real_data / "omniglot")
    for name, part in (("train", data.train), ("val", data.val), ("test", data.test)):
        listed = (real_data / f"omniglot/splits/vinyals/{name}.txt").read_text().split()
        assert sorted(part.names) == sorted(listed)
        assert set(part.counts) == {20}
    lake = load_omniglot(real_data / "omniglot", split="background", rotations=False)
    assert [len(set(part.groups)) for part in (lake.train, lake.val, lake.test)] == [26, 4, 20]


def test_the_real_runs_at_full_size_are_the_originals(real_data):
    runs = load_lake_runs(real_data / "omniglot", size=105)
    assert runs.support.shape == runs.query.shape == (20, 20, 105, 105, 1)
    assert np.unique(runs.query).tolist() == [0, 255]
    assert (np.sort(runs.query_labels) == np.arange(20)).all()
