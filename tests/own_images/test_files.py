import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from benchmarks.drawings_forms import FILE_FORMS, save_as
from data_tools import DataError, Preprocessing
from data_tools.images import MOST_PIXELS, read_image
from data_tools.listing import classes_in, pictures_in, unwrapped

HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(100)
UNDO = {  # the turn that a camera's sensor has made, for each EXIF orientation
    2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE",
    6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270",
}  # fmt: skip


def encoded(image, kind):
    image.save(file := io.BytesIO(), kind)
    return file.getvalue()


def png_claiming(width, height):
    """A PNG of one pixel, whose header gives this size."""
    png = encoded(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize("form", FILE_FORMS)
def test_each_file_form_gives_the_clean_files_input(form, glyphs, tmp_path):
    for drawing in glyphs[0][0], glyphs[1][0]:
        file = save_as(form, drawing, tmp_path / "знак 字 1")
        np.testing.assert_array_equal(Preprocessing()(file), Preprocessing()(drawing))


def test_sixteen_bits_are_scaled_and_not_clipped(save):
    ramp = np.arange(256, dtype=np.uint16).reshape(16, 16)
    np.testing.assert_array_equal(read_image(save("a.png", Image.fromarray(257 * ramp))), ramp)


def test_colour_survives_cmyk_and_palettes(save):
    flag = Image.fromarray(np.uint8([[[255, 0, 0], [0, 0, 255]]]).repeat(2, axis=0))
    for file in save("a.tif", flag.convert("CMYK")), save("a.gif", flag.convert("P")):
        np.testing.assert_array_equal(Preprocessing("colour", 2)(file), flag)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_every_exif_orientation_is_set_upright(suffix, glyphs, save):
    upright = ImageOps.expand(glyphs[0][0], (20, 0), 255)
    for orientation, turn in UNDO.items():
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        file = save(f"a.{suffix}", upright.transpose(Image.Transpose[turn]), exif=exif)
        for picture in file, Image.open(io.BytesIO(file.read_bytes())):
            seen = np.asarray(read_image(picture).convert("L"))
            np.testing.assert_array_equal(seen < 128, np.asarray(upright) < 128)


def test_clutter_is_ignored_and_strange_files_get_a_notice(glyphs, save, here, caplog):
    png = encoded(glyphs[0][0], "PNG")
    kept = [save(f"s/a/{name}", png) for name in ("1.PNG", "2", "3.heic", "4.jpg")]
    for name in "._1.PNG", "__MACOSX/1.png", ".ipynb_checkpoints/1-checkpoint.png":
        save(f"s/{name}", png), save(f"s/a/{name}", png)
    for name in ".DS_Store", "Thumbs.db", "desktop.ini", "notes.txt", "README":
        save(f"s/{name}", b"junk"), save(f"s/a/{name}", b"junk")
    assert classes_in(unwrapped("s")) == {"a": kept}
    assert not caplog.text
    save("s/a/scan.pdf", b"%PDF-1.4")
    assert len(pictures_in(here / "s")) == 4
    assert "scan.pdf is not an image" in caplog.text


def test_layouts(save, here, caplog):
    for name in "flat/a.png", "flat/a.jpg", "flat/e\u0301.png", "zip/in/a/1.png", "zip/in/b/1.png":
        save(name, b"")
    sizes = {name: len(files) for name, files in classes_in(here / "flat").items()}
    assert sizes == {"a": 2, "é": 1}
    save("zip/in/c/notes.txt", b"")
    assert list(classes_in(unwrapped("zip"))) == ["a", "b"]
    assert "c holds no images" in caplog.text
    save("zip/in/stray.png", b"")
    with pytest.raises(DataError, match=r"images outside them, such as stray\.png"):
        classes_in(unwrapped("zip"))


def test_every_unusable_file_is_named_with_its_cause(glyphs, save):
    drawing = glyphs[0][0]
    causes = {
        save("phone.HEIC", HEIC): "HEIC files cannot be read",
        save("renamed.jpg", HEIC): "It is damaged, or is not really",
        save("empty.png", b""): "The file is empty",
        save("white.png", Image.new("L", (50, 50), 255)): "It is blank",
        save("clear.png", Image.new("RGBA", (50, 50))): "It is blank",
        "absent.png": "It cannot be opened",
    }
    for kind in "PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF":
        whole = encoded(drawing, kind)
        causes[save(f"half.{kind}", whole[: len(whole) // 2])] = "It is damaged"
    for kind in "drawing", "colour":
        with pytest.raises(DataError, match="12 images cannot be used") as raised:
            Preprocessing(kind).each([drawing, *causes])
        for file, cause in causes.items():
            assert f"{file}: {cause}" in str(raised.value)


def test_the_pixel_limit_is_above_a_phones_and_is_read_from_the_header(save):
    pillows = Image.MAX_IMAGE_PIXELS
    with pytest.raises(DataError, match=f"20,000×20,000.*{MOST_PIXELS:,}"):
        read_image(save("huge.png", png_claiming(20_000, 20_000)))
    with pytest.raises(DataError, match="cut short"):  # 200 million pixels get as far as decoding
        read_image(save("phone.png", png_claiming(16_320, 12_240)))
    assert pillows == Image.MAX_IMAGE_PIXELS


def test_an_animations_other_frames_get_a_notice(glyphs, save, caplog):
    file = save("a.gif", glyphs[0][0], save_all=True, append_images=[glyphs[1][0]])
    np.testing.assert_array_equal(read_image(file).convert("L"), glyphs[0][0])
    assert "Only the first is read" in caplog.text
