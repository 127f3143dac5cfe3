"""The pad, used as a visitor uses it. Python takes long to start, so most tests share one page."""

import base64
import io
import json
import zipfile

import numpy as np
import pytest
from PIL import Image

from examples.make import QUERIES
from tinymatch import Classifier, predict
from website import ROOT

Hand = pytest.importorskip("website.hand", reason="playwright is not installed").Hand

DROP = """(target, files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, type, bytes] of files)
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name, { type }));
  target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture(scope="module")
def visit(browser, site):
    with browser.new_context(viewport={"width": 375, "height": 700}, has_touch=True) as context:
        requests = []
        context.on("request", lambda request: requests.append((request.method, request.url)))
        hand = Hand(context.new_page(), site)
        hand.complaints, hand.requests = [], requests
        hand.page.on("pageerror", hand.complaints.append)
        hand.page.on("console", lambda message: hand.complaints.append(message.text))
        hand.wait_for_python()
        yield hand


@pytest.fixture
def hand(visit):
    """The pad, knowing a heart, a star and a spiral from one drawing of each."""
    for button in "Clear", "Remove all":
        if (found := visit.page.get_by_role("button", name=button)).count() and found.is_enabled():
            found.click()
    for symbol in "heart", "star", "spiral":
        visit.teach(symbol)
    yield visit
    assert visit.complaints == []


def answer(hand):
    hand.reply()
    return hand.page.locator("#answer").inner_text()


def shelf(hand):
    """How many examples each symbol shows."""
    cards = hand.page.locator(".symbol").all()
    return {c.locator("input").input_value(): c.locator(".example").count() for c in cards}


def picture(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def drop(target, *paths):
    kinds = {".png": "image/png", ".jpg": "image/jpeg", ".py": "text/plain"}
    target.evaluate(DROP, [(p.name, kinds[p.suffix], list(p.read_bytes())) for p in paths])


def downloaded(hand, folder):
    with hand.page.expect_download() as download:
        hand.press("Download as a folder")
    with zipfile.ZipFile(download.value.path()) as archive:
        archive.extractall(folder)
    return folder / "symbols"


@pytest.mark.parametrize("tool", ["mouse", "touch", "pen"])
def test_a_symbol_drawn_again_is_named(hand, tool):
    for symbol in "star", "heart", "spiral":
        hand.draw(symbol, tool)
        assert answer(hand) == symbol
        hand.press("Clear")


def test_the_answer_is_the_native_classifiers_and_predict_takes_the_download(
    hand, tmp_path, capsys
):
    hand.teach("heart", "other heart")  # so that the answer is in doubt
    hand.teach("heart")
    hand.draw("heart")
    reply = hand.reply()
    hand.press("other heart")  # which puts the query's own picture on the shelf
    query = picture(hand.page.get_by_alt_text("example of other heart").last.get_attribute("src"))
    query.save(tmp_path / "query.png")
    hand.press("Undo")
    support = downloaded(hand, tmp_path)

    native = Classifier().fit(support)
    wanted = dict(zip(native.classes_, native.predict_proba(query)[0], strict=True))
    got = {match["label"]: match["probability"] for match in reply["matches"]}
    assert got == pytest.approx(wanted, rel=1e-3)
    assert 0.02 < wanted["heart"] < 0.98
    attention = sorted(example["attention"] for example in reply["examples"])
    assert attention == pytest.approx(sorted(native.attention(query)[0]), rel=1e-3)
    assert np.array_equal(picture(reply["seen"]), native.prepare(query)[0, :, :, 0])

    assert predict.main([f"--support={support}", str(tmp_path / "query.png"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)[0]["label"] == answer(hand)


def test_a_stranger_is_none_of_these(hand):
    hand.draw("arrow")
    assert answer(hand) == "None of these"


def test_one_tap_corrects_an_answer(hand):
    hand.draw("house")
    assert answer(hand) != "star"
    hand.page.get_by_role("button", name="star", exact=True).tap()
    assert shelf(hand) == {"heart": 1, "star": 2, "spiral": 1}
    hand.draw("house")
    assert answer(hand) == "star"
    assert hand.page.locator(".chosen .share").all_inner_texts() == ["<1%", ">99%"]


def test_examples_are_renamed_removed_and_undone(hand):
    hand.page.get_by_label("Rename star").fill("  pentagram ")
    hand.page.keyboard.press("Enter")
    hand.press("Remove this example of spiral")
    assert shelf(hand) == {"heart": 1, "pentagram": 1}
    hand.draw("star")
    assert answer(hand) == "pentagram"
    for _ in "stroke", "removal", "renaming":
        hand.press("Undo")
    assert shelf(hand) == {"heart": 1, "star": 1, "spiral": 1}


def test_a_name_stays_text_on_the_page_and_inside_the_download(hand, tmp_path):
    name = "../<img src=x onerror=alert(1)>"
    hand.teach("house", name)
    hand.draw("house")
    assert answer(hand) == name
    assert hand.page.locator("img[src=x]").count() == 0
    assert hand.page.evaluate("document.documentElement.scrollWidth") == 375
    assert len(Classifier().fit(downloaded(hand, tmp_path)).classes_) == 4


def test_ready_made_symbols_name_their_pictures(hand):
    hand.press("Remove all")
    hand.press("Try ready-made symbols")
    for file, (symbol, _) in QUERIES.items():
        hand.press(f"Try the {file[:-4]} picture")
        assert answer(hand) == symbol


def test_pictures_can_be_dropped_in(hand, tmp_path):
    page, queries = hand.page, ROOT / "examples/queries"
    drop(page.locator(".symbol").nth(1), queries / "pencil.jpg")
    page.locator(".example").nth(3).wait_for()
    assert shelf(hand) == {"heart": 1, "star": 2, "spiral": 1}

    sideways = Image.Exif()
    sideways[274] = 6  # as a phone writes it
    large = Image.open(queries / "table.jpg").resize((2000, 1500)).rotate(90, expand=True)
    large.save(tmp_path / "large.jpg", exif=sideways, quality=40)
    page.set_input_files("#file", tmp_path / "large.jpg")
    page.wait_for_selector("#dropped")
    assert answer(hand) == "heart"

    drop(page.locator("#canvas"), ROOT / "examples/make.py")
    page.get_by_text("make.py is not a picture").wait_for()


def test_a_blank_picture_is_explained_and_does_no_harm_as_an_example(hand, tmp_path):
    Image.new("L", (50, 50), 255).save(tmp_path / "blank.png")
    drop(hand.page.locator("#canvas"), tmp_path / "blank.png")
    hand.page.get_by_text("It is blank").wait_for()
    hand.press("star")
    hand.draw("star")
    assert answer(hand) == "star"
    assert hand.page.get_by_text("Unusable").count() == 1


def test_the_keyboard_draws_too(hand):
    def trace(*moves):
        hand.page.locator("#canvas").focus()
        for key in "Space", *(f"Arrow{move}" for move in moves for _ in range(5)), "Space":
            hand.page.keyboard.press(key)

    trace("Right", "Down", "Left", "Up")
    hand.page.get_by_label("A new symbol").fill("square")
    hand.page.keyboard.press("Enter")
    trace("Up", "Left", "Down", "Right")
    assert answer(hand) == "square"


def test_nothing_leaves_the_browser(hand, site):
    hand.draw("heart")
    assert answer(hand) == "heart"
    assert any(url.endswith(".whl") for _, url in hand.requests)
    assert {method for method, _ in hand.requests} == {"GET"}
    assert [url for _, url in hand.requests if not url.startswith(site) or "?" in url] == []


def test_without_python_it_says_so_keeps_drawings_past_a_reload_and_tries_again(browser, site):
    with browser.new_context() as context:
        context.route("**/numpy-*.whl", lambda route: route.abort())
        hand = Hand(context.new_page(), site)
        hand.teach("heart", "cœur")
        hand.teach("star")
        hand.page.reload()
        assert shelf(hand) == {"cœur": 1, "star": 1}
        hand.draw("heart")
        hand.page.get_by_text("Python could not be run (numpy-").wait_for(timeout=120_000)
        context.unroute("**/numpy-*.whl")
        hand.press("Try again")
        hand.page.get_by_role("progressbar").wait_for()
        hand.wait_for_python()
        assert answer(hand) == "cœur"
