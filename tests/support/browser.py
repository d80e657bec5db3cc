"""Headless Chromium, cut off from every network."""

import shutil

import pytest

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
FLAGS = ["--host-resolver-rules=MAP * ~NOTFOUND", "--enable-unsafe-swiftshader"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    assert CHROMIUM, "Install Chromium, as with: apt install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def open_page(browser):
    """The test fails if a page logs an error, opens a dialogue or asks for anything but itself."""
    page, trouble = browser.new_page(viewport={"width": 1400, "height": 900}, offline=True), []
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("console", lambda said: trouble.append(said.text) if said.type == "error" else None)
    page.on(
        "request", lambda asked: None if asked.is_navigation_request() else trouble.append(asked)
    )

    def opened(path):
        page.goto(path.absolute().as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield opened
    page.close()
    assert trouble == []


def slide(page, selector, value):
    page.locator(selector).fill(f"{value:g}")


def chosen(page):
    return int(page.input_value("#team-id"))


def click_team(page, team):
    """On the first front of a plot of two objectives."""
    place = [each[1] for each in page.evaluate("front.data[0].customdata")].index(team)
    point = page.locator("#front .scatterlayer .trace").first.locator(".point").nth(place)
    point.hover(force=True)
    page.wait_for_timeout(400)  # Two clicks in less would be a double click.
    point.click(force=True)
    page.wait_for_function(f"document.getElementById('team-id').value === '{team}'")
