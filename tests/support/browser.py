"""Chromium, driven by Playwright."""

import shutil
from importlib import import_module

from support.data import missing
from support.processes import PATIENCE, wait_for

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
PATIENCE_MS = 1000 * PATIENCE  # a page often waits for a process
DESKTOP, PHONE = {"width": 1200, "height": 800}, {"width": 320, "height": 640}
SERIOUS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
  .filter(({ impact }) => ["serious", "critical"].includes(impact))
  .flatMap(({ id, nodes }) => nodes.map(({ target }) => `${id}: ${target}`))"""


def chromium():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        missing("needs chromium on PATH: run tests/web/browser.sh")
    try:
        from playwright.sync_api import expect, sync_playwright
    except ImportError:
        missing("needs Playwright: pip install playwright")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


def expect(page, selector):
    """Imported late, so that tests can skip where Playwright is missing."""
    return import_module("playwright.sync_api").expect(page.locator(selector))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def search(page, words):
    """Among a stream's waiting instances."""
    page.click("nav [data-view=results]")
    page.select_option("#filter-show", label="Not answered yet")
    page.fill("#filter-words", words)
    page.press("#filter-words", "Enter")


def save(page, name="Save"):
    """In a row's form, which takes no answer in the instant after it opens."""
    expect(page, "#save").not_to_have_attribute("aria-disabled", "true")
    page.locator(".editor").get_by_role("button", name=name).click()


def faults(page):
    """What axe finds serious, light and dark, and on a phone, as which it leaves the page."""
    page.evaluate(import_module("axe_playwright_python.base").AXE_SCRIPT)
    found = []
    for scheme, size in (("light", DESKTOP), ("dark", DESKTOP), ("dark", PHONE)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        found += [f"{scheme}, {each}" for each in page.evaluate(SERIOUS)]
    if page.evaluate("document.documentElement.scrollWidth") > PHONE["width"]:
        found.append("scrolls sideways")
    return found


def keep_notices(page):
    """A notice fades, or gives way to the next, before a slow test has looked at it."""
    page.add_init_script(
        """window.notices = [];
        addEventListener("DOMContentLoaded", () => {
          const notice = document.getElementById("notice");
          const keep = () => notices.push(notice.textContent);
          new MutationObserver(keep).observe(notice, { childList: true });
        });"""
    )


def expect_notice(page, text):
    wait_for(lambda: any(text in each for each in page.evaluate("notices")), f"notice {text!r}")
