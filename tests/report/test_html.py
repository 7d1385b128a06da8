"""The page in a real browser."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from kerneldiff import render
from tests.report.samples import BLAME, BUMP, HISTORY

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
DRIVER = shutil.which("chromedriver")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1280,900"
)

pytestmark = pytest.mark.skipif(not (BROWSER and DRIVER), reason="needs chromium and chromedriver")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = BROWSER
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in (*FLAGS.split(), *as_root, f"--user-data-dir={tmp_path_factory.mktemp('profile')}"):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:
        yield driver


@pytest.fixture
def show(browser, tmp_path):
    def open_page(report):
        path = tmp_path / "report.html"
        path.write_text(render(report, "html"), encoding="utf-8")
        browser.get(path.as_uri())
        return lambda selector: [
            " ".join(element.text.split())
            for element in browser.find_elements(By.CSS_SELECTOR, selector)
            if element.is_displayed()
        ]

    return open_page


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def test_it_loads_nothing_and_opens_with_the_verdicts(browser, show):
    texts = show(BUMP)
    assert texts(".label")[:3] == ["INTRODUCED", "MASKED", "FIXED"]
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []


def test_the_filter_works_from_the_keyboard_and_looks_into_folds(browser, show):
    texts = show(BUMP)
    press(browser, "/", "Cap removed")
    assert texts(".item b") == ["iteration cap removed in invert"]
    assert texts("#matches")[0].startswith("1 of ")
    press(browser, Keys.BACKSPACE * 11)
    assert texts(".label")[0] == "INTRODUCED"


def test_light_and_dark(browser, show):
    show(BUMP)

    def red():
        colour = browser.execute_script("return getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0])

    before = red()
    press(browser, Keys.TAB, Keys.TAB, Keys.ENTER)
    assert abs(red() - before) > 200


def test_the_proven_line_stands_beside_the_line_it_replaced(show):
    assert show(BLAME)("tr.proven") == [
        "178 - decay = decay.astype(jnp.float32) 179 + decay = decay.astype(q.dtype) proven"
    ]


def test_a_cause_links_to_its_line(browser, show):
    texts = show(BUMP)
    assert texts("tr.suspect") == []
    browser.find_element(By.LINK_TEXT, "recurrent.py:179").send_keys(Keys.ENTER)
    assert "179 + decay" in texts("tr:target")[0]


def test_the_plot_crosses_the_allowance_where_the_error_does(browser, show):
    show(BUMP)

    def heights(selector):
        marks = browser.find_elements(By.CSS_SELECTOR, f"figure > svg {selector}")
        return [mark.rect["y"] for mark in marks]

    (allowance,) = heights(".allowance polyline")
    assert [y < allowance for y in heights(".new circle")] == [False, False, True, True, True]
    assert [y < allowance for y in heights(".old rect")] == [False] * 5


def test_the_heat_map_reads_without_colour(show):
    assert show(HISTORY)(".heat tr") == [
        "0.1 0.2 0.3 to 0.4 0.5 0.6 to 0.8",
        "delta_rule · pallas-tpu absent absent wrong 5.3e-01 wrong 4.7e+07 ok",
        "delta_rule · xla ok unknown ok ok wrong 1.2e-01",
    ]
