"""Lessons in JupyterLite. `python -m website.check` runs them all."""

import pytest

from lessons import notebooks
from lessons.course.marking import RIGHT, WRONG

check = pytest.importorskip("website.check", reason="playwright is not installed")

IS_SAVED = "!jupyterapp.shell.currentWidget.context.model.dirty"


def lesson(number):
    return next(source for source in notebooks.sources() if int(source.stem[:2]) == number)


@pytest.mark.parametrize("number", [2, 3])
def test_a_lesson_runs_to_its_end_and_its_markers_tell_right_from_wrong(number, browser, site):
    assert check.check(lesson(number), browser, site)[0] == []


@pytest.fixture(scope="module")
def start_here(browser, site):
    with browser.new_context(viewport={"width": 375, "height": 700}) as context:
        yield check.Notebook(context.new_page(), site, lesson(0).stem)


def test_start_here_runs_to_its_end_too(start_here):
    assert list(check.faults_of(lesson(0), start_here)) == []


def test_heavy_products_go_through_blas_and_the_library_gives_no_warning(start_here):
    said = start_here.run("""
from unittest import mock
import tinymatch, tinymatch_site.blas as blas

with mock.patch.object(blas, "product", wraps=blas.product) as product:
    classifier = tinymatch.Classifier().fit("../examples/support")
print(*classifier.predict("../examples/queries/chalk.jpg"), product.called)
""")
    assert "".join(output.text for output in said) == "spiral True\n"


def test_typed_answers_are_marked_and_survive_a_reload(start_here):
    page = start_here.page
    page.set_default_timeout(120_000)
    page.set_viewport_size({"width": 375, "height": 6000})  # cells out of sight are not drawn
    cell = page.locator(".jp-CodeCell", has_text="mark.double(double)")
    for body, verdict in ("x", WRONG), ("x + x", RIGHT):
        cell.locator(".cm-content").fill(f"def double(x): return {body}\nmark.double(double)")
        page.keyboard.press("Shift+Enter")
        cell.get_by_text(verdict).wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    page.wait_for_function(IS_SAVED)
    page.reload()
    cell.get_by_text(RIGHT).wait_for()
    assert "return x + x" in cell.inner_text()
