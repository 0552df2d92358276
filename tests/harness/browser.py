"""Headless Chromium, and the console in it. No name resolves but those of the test's servers."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from selenium import webdriver  # type: ignore[import-not-found]
from selenium.webdriver.chrome.service import Service  # type: ignore[import-not-found]

from harness.cordon import PATIENCE, Cordon, eventually

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP *.example.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Browser:
    def __init__(self, driver: Any):
        self.driver = driver

    def run(self, script: str, *arguments: Any) -> Any:
        """Runs the body of an async function in the page, with `arguments` as `args`."""
        return self.driver.execute_script(
            f"return (async (args) => {{ {script} }})(arguments)", *arguments
        )

    def texts(self, selector: str) -> list[str]:
        """Of the elements that match and are rendered."""
        script = """return [...document.querySelectorAll(args[0])]
            .filter((one) => one.checkVisibility()).map((one) => one.textContent)"""
        return list(self.run(script, selector))

    def wait(self, selector: str, *words: str) -> str:
        """Waits for an element that has all of `words`, and gives its text."""

        def found() -> list[str]:
            return [one for one in self.texts(selector) if all(word in one for word in words)]

        try:
            return eventually(found, f"{selector} with {words}", PATIENCE)[0]
        except AssertionError as timeout:
            timeout.add_note(f"the page has {self.texts(selector) or self.texts('body')}")
            raise

    def find(self, selector: str) -> Any:
        self.wait(selector)
        return self.driver.find_element("css selector", selector)

    def press(self, keys: str) -> None:
        webdriver.ActionChains(self.driver, duration=0).send_keys(keys).perform()

    def command(self, name: str, **parameters: Any) -> Any:
        """One of the DevTools protocol's."""
        return self.driver.execute_cdp_cmd(name, parameters)

    def emulate(self, width: int = 1280, height: int = 800, scheme: str = "light") -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.command("Emulation.setDeviceMetricsOverride", **size)
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.command("Emulation.setEmulatedMedia", features=[feature])

    def open_console(self, cordon: Cordon, *flags: str) -> str:
        """Gives the page's origin."""
        url = cordon("console", *flags).out.strip()
        self.driver.get(url)
        self.wait("#link", "Live")
        return url.partition("/#")[0]

    def photograph(self, path: Path) -> None:
        path.write_bytes(self.driver.get_screenshot_as_png())

    def complaints(self) -> list[str]:
        """The page's exceptions and policy violations since the last call."""
        log = self.driver.get_log("browser")
        return [one["message"] for one in log if one["source"] in ("javascript", "security")]


@contextmanager
def chromium() -> Iterator[Browser]:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        browser = Browser(driver)
        browser.command("Browser.setDownloadBehavior", behavior="deny")
        browser.emulate()
        yield browser
