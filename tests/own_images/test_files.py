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


def colour_png(values):
    """A 16-bit RGB or RGBA PNG, which Pillow cannot write."""
    height, width, channels = values.shape
    chunks = [
        b"IHDR" + struct.pack(">IIBB3x", width, height, 16, 2 if channels == 3 else 6),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def colour_tiff(values):
    """A 16-bit RGB TIFF, likewise."""
    height, width, _ = values.shape
    tags = {256: width, 257: height, 258: 16, 262: 2, 273: 98, 277: 3, 279: 2 * values.size}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return b"II*\0\x08\0\0\0\x07\0" + entries + bytes(4) + values.astype("<u2").tobytes()


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_a_sensors_bits_in_a_sixteen_bit_file(bits, save):
    ramp = np.arange(256).reshape(16, 16)
    colour = np.dstack([ramp, ramp.T, 255 - ramp])
    deep = np.rint(colour / 255 * (2**bits - 1)).astype(np.uint16)
    grey = Image.fromarray(deep[:, :, 0])
    for picture in save("a.png", grey), save("a.tif", grey), grey, deep[:, :, 0]:
        np.testing.assert_array_equal(read_image(picture), ramp)
    opaque = np.dstack([deep, np.full_like(ramp, 65535)])
    for content in colour_png(deep), colour_png(opaque), colour_tiff(deep):
        np.testing.assert_array_equal(read_image(save("b", content)), colour)


def test_a_dark_picture_widened_to_sixteen_bits_stays_dark(save):
    dark = np.arange(12, dtype=np.uint16).reshape(2, 2, 3)
    np.testing.assert_array_equal(read_image(save("a.png", colour_png(257 * dark))), dark)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_faulty_metadata_does_not_condemn_a_sound_picture(suffix, glyphs, save):
    upright = ImageOps.expand(glyphs[0][0], (20, 0), 255)
    orientation = struct.pack("<HHII", ExifTags.Base.Orientation, 3, 1, 6)
    text_for_a_number = struct.pack("<HHI4s", ExifTags.Base.XResolution, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + orientation + text_for_a_number + bytes(4)
    for file in (
        save(f"a.{suffix}", upright.transpose(Image.Transpose.ROTATE_90), exif=exif),
        save(f"b.{suffix}", upright, exif=b"Exif\0\0 no table of tags at all"),
    ):
        for picture in file, Image.open(io.BytesIO(file.read_bytes())), read_image(file):
            seen = np.asarray(read_image(picture).convert("L"))
            np.testing.assert_array_equal(seen < 128, np.asarray(upright) < 128)


@pytest.mark.parametrize("suffix", ["jpg", "png", "gif", "tif"])
def test_a_closed_image_is_called_closed(suffix, glyphs, save):
    file = save(f"a.{suffix}", glyphs[0][0].copy())
    with Image.open(file) as unread, Image.open(file) as read, file.open("rb") as stream:
        copy, streamed = read.copy(), Image.open(stream)
    read.close()
    for picture in unread, read, streamed:
        with pytest.raises(DataError, match="has been closed"):
            read_image(picture)
    np.testing.assert_array_equal(read_image(copy), read_image(file))


def test_a_name_may_begin_with_a_tilde(glyphs, save):
    save("~draft.png", glyphs[0][0])
    np.testing.assert_array_equal(read_image("~draft.png"), glyphs[0][0])


@pytest.mark.parametrize(
    ("link", "target"),
    [("a/x", ".."), ("a/x", "../.."), ("a/x", "."), ("a/x", "../b"), ("0", "b"), ("0", ".")],
)
def test_a_link_brings_in_no_other_class(link, target, save, here, caplog):
    for name in "s/a/1.png", "s/b/1.png", "elsewhere/1.png":
        save(name, b"")
    (here / "s/c").symlink_to(here / "elsewhere")  # this one is a class
    clean = classes_in(here / "s"), pictures_in(here / "s")
    assert list(clean[0]) == ["a", "b", "c"]
    (here / "s" / link).symlink_to(target)
    assert (classes_in(here / "s"), pictures_in(here / "s")) == clean
    assert "passed over" in caplog.text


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
