import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

from benchmarks.drawings_forms import DRAWING_FORMS, inked, on_grainy_paper, photographed, strokes
from data_tools import DataError, Preprocessing
from data_tools.drawings import BLOT_TONE, without_burrs

prepare = Preprocessing("symbol")


def stray_ink(a, b):
    """The larger share of either picture's ink that is more than a pixel from the other's."""
    inks = [prepare(picture)[:, :, 0] > 100 for picture in (a, b)]
    near = [ndimage.binary_dilation(ink, np.ones((3, 3))) for ink in inks]
    return max(np.mean(~there[ink]) for ink, there in zip(inks, near[::-1], strict=True))


def boxes(size, *corners):
    page = Image.new("L", size, 255)
    for box in corners:
        ImageDraw.Draw(page).rectangle(box, fill=0)
    return page


def test_the_measure_tells_symbols_apart(glyphs):
    assert min(stray_ink(glyphs[0][0], row[0]) for row in glyphs[1:]) > 0.15


@pytest.mark.parametrize("form", DRAWING_FORMS)
def test_each_drawing_form_is_brought_back(form, glyphs, rng):
    for c in range(2):
        image = DRAWING_FORMS[form](glyphs[c][0], rng)
        assert stray_ink(image, glyphs[c][0]) < 0.1


@pytest.mark.parametrize(
    "framed",
    [
        lambda d: ImageOps.expand(d, (0, 50), 0),  # a screenshot's bars
        lambda d: ImageOps.expand(d, 2, 0),  # a border
        lambda d: ImageOps.expand(ImageOps.invert(d), 20, 255),  # a blackboard on a white page
        lambda d: ImageOps.expand(d, (2000, 100, 300, 1500), 255),  # a corner of a large canvas
    ],
)
def test_what_is_around_the_page_changes_nothing(framed, glyphs):
    assert stray_ink(framed(glyphs[0][0]), glyphs[0][0]) == 0


def test_a_tables_grain_is_not_ink(glyphs, rng):
    planks = 110 + 30 * np.sin(np.arange(400) / 2)
    scene = Image.fromarray(np.tile(planks, (300, 1)).astype(np.uint8))
    scene.paste(ImageOps.expand(glyphs[0][0], 98, 255), (50, 0))
    assert stray_ink(photographed(scene.convert("RGB"), rng, fall=0.2), glyphs[0][0]) < 0.1


def test_shade_at_the_frame_is_not_taken_for_faint_ink(glyphs, rng):
    for drawing in glyphs[0][0], glyphs[1][0]:
        marker = inked(strokes(drawing), (240, 225, 40), (238, 238, 235))
        assert stray_ink(photographed(marker, rng), drawing) < 0.1


def test_a_photograph_may_be_cropped_tight(glyphs, rng):
    for drawing in glyphs[0][0], glyphs[1][0]:
        tight = DRAWING_FORMS["cropped to the strokes"](drawing, rng)
        assert stray_ink(photographed(tight, rng), drawing) < 0.1


def test_strokes_along_a_tight_crops_edges_are_kept():
    bars = [(0, top, 70, top + 13) for top in (0, 48, 96)]
    letter = boxes((70, 110), (0, 0, 14, 110), *bars)
    square = ImageOps.expand(Image.new("L", (90, 90), 255), 5, 0)
    for tight in letter, square:
        np.testing.assert_array_equal(prepare(tight), prepare(ImageOps.expand(tight, 60, 255)))


def test_a_solid_shape_stays_solid_in_either_tone():
    disc = Image.new("L", (100, 100), 255)
    ImageDraw.Draw(disc).ellipse((15, 15, 85, 85), fill=0)
    assert prepare(disc)[8:20, 8:20].min() == 255
    np.testing.assert_array_equal(prepare(ImageOps.invert(disc)), prepare(disc))


def test_proportions_and_dots_are_kept():
    rows, columns = np.nonzero(prepare(boxes((99, 99), (10, 50, 90, 53)))[:, :, 0])
    assert np.ptp(columns) > 5 * np.ptp(rows)
    dotted = boxes((99, 99), (50, 35, 53, 90), (50, 15, 53, 18))
    assert ndimage.label(prepare(dotted) > 100)[1] == 2


@pytest.mark.parametrize("shadow", [0, 0.45])
def test_a_photograph_of_bare_paper_is_blank(shadow, rng):
    for quality in 50, 90:
        page = photographed(Image.new("RGB", (400, 300), (240, 240, 235)), rng, 0.6, shadow)
        page.save(file := io.BytesIO(), "JPEG", quality=quality)
        with pytest.raises(DataError, match="blank"):
            prepare(Image.open(file))


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (2, 3), (5, 5), (3, 3000)])
def test_any_shape_gets_an_answer_or_a_message(shape, rng):
    for values in rng.integers(0, 256, shape), 255 * rng.integers(0, 2, shape):
        try:
            assert prepare(values).any()
        except DataError as error:
            assert "blank" in str(error)


def stem_with_a_loop(pen, foot=210):
    """A P whose loop has a radius of 16 pixels."""
    turn = np.linspace(0, 2 * np.pi, 200)
    path = np.ones((260, 200), bool)
    path[60:foot, 80] = False
    path[
        np.rint(60 + 16 * np.sin(turn)).astype(int), np.rint(96 + 16 * np.cos(turn)).astype(int)
    ] = 0
    return Image.fromarray(ndimage.distance_transform_edt(path) > pen / 2)


def holes(image):
    return ndimage.label(image[:, :, 0] < 128)[1] - 1


@pytest.mark.parametrize("kind", ["symbol", "marker"])
def test_a_loop_that_a_marker_has_filled_is_opened_again(kind):
    fine, thick = stem_with_a_loop(pen=4), stem_with_a_loop(pen=34)
    marker = Preprocessing(kind, 56)
    assert ndimage.label(np.asarray(thick))[1] == 1  # no paper shows through the loop
    assert [holes(Preprocessing("drawing", 56)(p)) for p in (fine, thick)] == [1, 0]
    squat = stem_with_a_loop(pen=34, foot=130)  # its blot is large enough to pass for a solid shape
    assert [holes(marker(p)) for p in (fine, thick, squat)] == [1, 1, 1]


def test_undoing_the_pen_leaves_fine_pens_and_solid_shapes_alone():
    triangle = Image.new("L", (200, 200), 255)
    ImageDraw.Draw(triangle).regular_polygon((100, 100, 80), 3, fill=0)
    for picture in stem_with_a_loop(pen=4), boxes((100, 100), (20, 20, 70, 80)), triangle:
        np.testing.assert_array_equal(Preprocessing("drawing")(picture), prepare(picture))


def test_a_thick_stroke_that_fills_nothing_is_one_line():
    ring = Image.new("L", (100, 100), 255)
    ImageDraw.Draw(ring).ellipse((20, 20, 80, 80), outline=0, width=10)
    assert holes(prepare(ring)) == 1
    assert np.abs(prepare(ring) / 255 - Preprocessing("drawing")(ring) / 255).mean() < 0.02


def test_burrs_are_shaved_off_and_hairlines_kept():
    bar = np.zeros((200, 200), bool)
    bar[20:34] = True
    burred, tailed = bar.copy(), bar.copy()
    burred[34:39, 100:102] = tailed[34:, 100:102] = True
    assert not without_burrs(burred)[35:].any()
    assert without_burrs(tailed)[20:, 100].all()


@pytest.mark.parametrize("paper", [200, 200.3, 200.6, 200.9])  # Rounding once tipped the balance.
@pytest.mark.parametrize("width", [1000, pytest.param(4000, marks=pytest.mark.slow)])
def test_a_pen_on_even_grainy_paper_in_either_tone(width, paper, glyphs, rng):
    page = on_grainy_paper(glyphs[0][0], rng, width, 0.05, paper)
    for picture in page, ImageOps.invert(page):
        assert stray_ink(picture, glyphs[0][0]) < 0.1


def test_what_lies_near_a_cells_edge_is_not_the_symbol(glyphs, rng):
    page = Image.new("L", (260, 340), 235)
    page.paste(20, (0, 0, 70, 340))  # the scanner's lid
    page.paste(60, (115, 100), ImageOps.invert(glyphs[0][0]))
    draw = ImageDraw.Draw(page)
    draw.line((250, 0, 252, 340), 40, 2)
    draw.line((170, 12, 260, 12), 40, 2)
    draw.arc((235, 240, 290, 280), 90, 270, 40, 3)  # from the next cell
    draw.text((120, 318), "Printed for the parish", 30)
    assert stray_ink(photographed(page.convert("RGB"), rng, fall=0.1), glyphs[0][0]) < 0.1


@pytest.mark.parametrize("margin", [0, 8, 100])
@pytest.mark.parametrize(
    "bars",
    [
        [(0, 98, 199, 101), (98, 0, 101, 199)],  # a plus
        [(0, 0, 3, 199), (0, 0, 199, 3), (0, 98, 150, 101)],  # an F
        [(0, 0, 199, 3), (30, 98, 170, 101), (0, 196, 199, 199)],  # three strokes apart
        [(0, 0, 14, 14), (185, 90, 199, 104), (0, 185, 14, 199)],  # three dots apart
    ],
)
def test_straight_or_scattered_strokes_are_a_symbol(bars, margin, rng):
    if not margin and bars[1][0] == 30:
        pytest.skip("this is also the picture of a dash between two ruled lines")
    clean = boxes((200, 200), *bars)
    page = ImageOps.expand(clean, margin, 255)
    for picture in page, photographed(page.convert("RGB"), rng, fall=0.2):
        assert stray_ink(picture, ImageOps.expand(clean, 100, 255)) < 0.1


def test_the_stored_kinds_give_what_they_always_gave(glyphs):
    forms = "blue pen on ruled paper", "chalk on a board", "pen three times as wide"
    pages = [DRAWING_FORMS[form](glyphs[0][0], np.random.default_rng(0)) for form in forms]
    ink = [
        np.count_nonzero(Preprocessing(k)(p) > 127) for k in ("drawing", "marker") for p in pages
    ]
    assert ink == [80, 79, 74, 79, 77, 79]


def test_strokes_that_a_marker_has_run_into_one_blot_are_drawn_again():
    """A gate of three bars, with a tail. No paper shows between the bars."""
    path = np.ones((220, 200), bool)
    path[60:180, 60] = path[60:125, 130] = False
    path[[60, 92, 124], 60:130] = False
    fine, thick = (Image.fromarray(ndimage.distance_transform_edt(path) > r) for r in (2, 17))
    assert ndimage.label(np.asarray(thick))[1] == 1
    ink = [prepare(picture) > 127 for picture in (fine, thick)]
    assert (prepare(thick) == round(255 * BLOT_TONE)).sum() > 20
    assert ink[1].sum() < 1.2 * ink[0].sum()
    assert not (ink[0] & ~ndimage.binary_dilation(ink[1], iterations=2)).any()


@pytest.mark.parametrize("shape", ["ellipse", "rounded", "star", "arrow", "heart", "moon"])
def test_a_coloured_in_shape_is_not_taken_for_a_markers_blot(shape):
    picture = Image.new("L", (300, 300), 255)
    draw, turn = ImageDraw.Draw(picture), np.linspace(0, 2 * np.pi, 200)
    if shape == "ellipse":
        draw.ellipse((30, 90, 270, 210), fill=0)
    elif shape == "rounded":
        draw.rounded_rectangle((40, 70, 260, 230), 35, fill=0)
    elif shape == "star":
        points = np.tile([130, 70], 5) * np.exp(2j * np.pi * np.arange(10) / 10) + 150 + 150j
        draw.polygon([(p.real, p.imag) for p in points], fill=0)
    elif shape == "arrow":
        draw.polygon([30, 105, 150, 105, 150, 40, 270, 150, 150, 260, 150, 195, 30, 195], fill=0)
    elif shape == "heart":
        down = sum(a * np.cos(k * turn) for k, a in enumerate((0, -13, 5, 2, 1)))
        draw.polygon([*zip(150 + 112 * np.sin(turn) ** 3, 140 + 7 * down, strict=True)], fill=0)
    else:
        draw.ellipse((30, 30, 270, 270), fill=0)
        draw.ellipse((160, 60, 340, 240), fill=255)
    np.testing.assert_array_equal(Preprocessing("drawing")(picture), prepare(picture))
