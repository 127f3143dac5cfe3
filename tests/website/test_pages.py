"""Every page of the built site, as a browser shows it."""

import re
from html.parser import HTMLParser
from urllib.parse import parse_qs, unquote, urljoin, urlsplit

import pytest

from website import ROOT

# What is wrong with the page that is open, if anything.
FAULTS = """async () => {
  await document.fonts.ready;
  document.querySelectorAll("details").forEach((folded) => (folded.open = true));
  const all = (selector) => [...document.querySelectorAll(selector)];
  const faults = [];
  const { scrollWidth, clientWidth } = document.documentElement;
  if (scrollWidth > clientWidth) faults.push(`it is ${scrollWidth} pixels wide`);
  for (const math of all(".math:not(:has(.katex)), .katex-error, .katex [style*='#cc0000']"))
    faults.push(`unrendered: ${math.textContent}`);
  for (const image of all("img[src]")) if (!image.naturalWidth) faults.push(image.src);
  for (const cell of all("td:not(:has(code, .math))"))
    if (cell.innerText.length > 40 && cell.offsetWidth < 120)
      faults.push(`crushed: ${cell.innerText}`);
  all("pre, code, .math").forEach((verbatim) => verbatim.remove());
  const tex = document.body.textContent.match(/.{0,30}(\\$|\\\\[a-z]{2}).{0,30}/g);
  return [...faults, ...(tex ?? [])];
}"""


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.links, self.ids = [], set()
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.links += [value for name, value in attributes if name in ("href", "src")]
        self.ids |= {value for name, value in attributes if name == "id"}


@pytest.fixture(scope="module")
def pages(built):
    names = (file.relative_to(built).as_posix() for file in sorted(built.rglob("*.html")))
    return {name: Page(built / name) for name in names if not name.startswith("live/")}


@pytest.fixture
def phone(browser):
    with browser.new_context(viewport={"width": 375, "height": 700}) as context:
        yield context.new_page()


def test_every_lesson_and_every_page_of_the_manual_is_there(pages):
    for file in *ROOT.glob("lessons/[0-9]*.ipynb"), *ROOT.glob("docs/*.md"):
        assert file.relative_to(ROOT).with_suffix(".html").as_posix() in pages


def test_no_link_is_broken(pages, built):
    """Links to other sites are not followed."""
    broken = []
    for name, page in pages.items():
        for link in page.links:
            if not (parts := urlsplit(urljoin(f"/under/{name}", link))).scheme:
                target = unquote(parts.path).removeprefix("/under/")
                files = [
                    target,
                    *(f"live/files/{p}" for p in parse_qs(parts.query).get("path", [])),
                ]
                found = not target.startswith("/") and all((built / f).is_file() for f in files)
                if not found or (parts.fragment and parts.fragment not in pages[target].ids):
                    broken.append((name, link))
    assert broken == []


def test_the_links_in_a_live_lesson_lead_to_files_that_are_there_too(built):
    folder = built / "live/files/lessons"
    for notebook in folder.glob("*.ipynb"):
        links = re.findall(r"\]\(([\w./-]+\.[a-z]+)[#)]", notebook.read_text(encoding="utf-8"))
        assert [link for link in links if not (folder / link).exists()] == [], notebook.name


def test_on_a_phone_every_equation_is_set_and_nothing_scrolls_sideways(pages, site, phone):
    faults, equations = [], 0
    phone.on("pageerror", lambda error: faults.append((phone.url, error.message)))
    phone.on("request", lambda asked: site in asked.url or faults.append((phone.url, asked.url)))
    phone.on("response", lambda got: got.status >= 400 and faults.append((phone.url, got.url)))
    written = [name for name in pages if not name.startswith("source/") and name != "index.html"]
    for name in *written, max(pages, key=len):  # pages of source are all alike: take one
        phone.goto(site + name)
        equations += phone.locator(".katex").count()
        faults += [(name, fault) for fault in phone.evaluate(FAULTS)]
    assert faults == []
    assert equations > 500


def test_a_solution_is_folded_until_it_is_asked_for(site, phone):
    phone.goto(f"{site}lessons/03_attention.html")
    solution = phone.locator("main details").first
    assert not solution.locator("pre").is_visible()
    solution.locator("summary").press("Enter")
    assert solution.locator("pre").is_visible()


def test_search_finds_a_lesson_and_a_page_of_the_manual(site, phone):
    phone.goto(f"{site}search.html")
    phone.get_by_role("searchbox").fill("Winograd")
    phone.keyboard.press("Enter")
    phone.wait_for_selector("#search-results a[href*='docs/speed']")
    phone.locator("#search-results a[href*='12_making_it_fast']").first.click()
    assert "Making it fast" in phone.locator("h1").inner_text()


def test_an_equations_function_leads_to_its_line_of_source(site, phone):
    phone.goto(f"{site}docs/equations.html")
    phone.get_by_role("link", name="layers/attention.py::attend").click()
    assert phone.locator(":target").inner_text().startswith("def attend(")


def test_the_choice_of_dark_lasts_from_page_to_page(site, phone):
    def brightness():
        colour = phone.evaluate("getComputedStyle(document.body).backgroundColor")
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    phone.goto(f"{site}README.html")
    assert brightness() > 200
    phone.get_by_label("Switch between light and dark").click()
    phone.goto(f"{site}search.html")
    assert brightness() < 50
