"""Headless Chromium that reaches nothing but the page it is given."""

import os
import shutil
from contextlib import contextmanager

import pytest

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1200,900"
)


@contextmanager
def chromium(profile):
    from selenium import webdriver

    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        pytest.skip("Chromium is not installed; see .ci/install-tools")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    no_lookups = "--host-resolver-rules=MAP * ~NOTFOUND"
    for flag in [*FLAGS.split(), no_lookups, f"--user-data-dir={profile}", *as_root]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session
