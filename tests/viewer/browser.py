"""Headless browsers, a `view` process, and what a user does on the page."""

import base64
import contextlib
import io
import os
import re
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import urlencode

import numpy as np
import PIL.Image
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

# Three frames let the page see what has come into sight, and start to load that.
IS_AT_REST = """
const done = arguments[0];
const frame = () => new Promise(requestAnimationFrame);
const isBusy = () => !document.querySelector("#runs[aria-busy]") ||
  document.querySelector("[aria-busy=true]");
(async () => {
  for (let calm = 0; calm < 3; calm = isBusy() ? 0 : calm + 1) await frame();
  done();
})();
"""

# All that the page shows, but for what is the reader's own: the focus, scrolling and open details.
WHAT_IS_SHOWN = """
const all = (selector) => [...document.querySelectorAll(selector)];
const shown = {};
for (const e of all("#connection, header, body > p, section")) shown[e.id] = e.textContent;
for (const e of all("input[id], select[id], button[id]")) {
  shown[`field ${e.id}`] = [e.value, e.checked, e.disabled, e.checkVisibility()];
}
all("canvas, #frame:not([hidden])").forEach((e, i) => {
  shown[`picture ${i}`] = e.toDataURL?.() ?? e.src;
});
shown.marked = all("[aria-current=true], .outdated, .left-out").map((e) => e.textContent);
shown.runs = shown.runs.replace(document.getElementById("tip").textContent, "");
return shown;
"""


def has_chromium():
    return bool(shutil.which("chromium") and shutil.which("chromedriver"))


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    options.timeouts = {"script": 120_000}
    for flag in (
        *("headless", "disable-gpu", "no-first-run", "window-size=1500,1200", "disable-sync"),
        *("disable-background-networking", "disable-component-update"),
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        *["no-sandbox"] * (os.geteuid() == 0),
    ):
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox") or shutil.which("firefox-esr")
    options.timeouts = {"script": 120_000}
    options.set_preference("network.dns.disabled", True)
    for flag in ("-headless", "--width=1500", "--height=1200"):
        options.add_argument(flag)
    return webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver")))


@contextlib.contextmanager
def serving(path, *options):
    command = [sys.executable, "-m", "rllib_tools", "view", path, "--port", 0, *options]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://\S+", process.stdout.readline())[0]
            yield SimpleNamespace(address=address, pid=process.pid)
        finally:
            process.send_signal(signal.SIGTERM)


class Page:
    """Each action waits until the page has loaded all that it led to."""

    def __init__(self, browser, address):
        self.browser, self.address = browser, address

    def rest(self):
        self.browser.execute_async_script(IS_AT_REST)
        return self

    def go(self, **view):
        self.browser.get(f"{self.address}#{urlencode(view, doseq=True)}")
        return self.rest()

    def until(self, holds):
        WebDriverWait(self.browser, 60, 0.05).until(lambda _: holds())
        return self.rest()

    def find(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.browser.execute_script(script, selector)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def table(self, selector):
        header, cells = self.texts(f"{selector} th"), self.texts(f"{selector} td")
        return {name: cells[i :: len(header)] for i, name in enumerate(header)}

    def click(self, selector, position=0):
        self.find(selector)[position].click()
        return self.rest()

    def press(self, selector, *keys):
        self.find(selector)[0].send_keys(*keys)
        return self.rest()

    def enter(self, selector, text):
        """Types a text in place of a field's own, and presses Enter."""
        self.find(selector)[0].send_keys(Keys.CONTROL, "a")
        return self.type(str(text), Keys.ENTER)

    def type(self, *keys):
        """Presses keys wherever the focus is."""
        ActionChains(self.browser).send_keys(*keys).perform()
        return self.rest()

    def choose(self, selector, text):
        Select(self.find(selector)[0]).select_by_visible_text(text)
        return self.rest()

    def resize(self, width, height):
        """Sets the size of the page itself. Chromium's window cannot be narrower than 500."""
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        return self.rest()

    @contextlib.contextmanager
    def offline(self):
        self.browser.set_network_conditions(offline=True, latency=0, throughput=0)
        try:
            yield
        finally:
            self.browser.delete_network_conditions()
        assert {each["source"] for each in self.browser.get_log("browser")} <= {"network"}

    def requests(self, question):
        """How often the page has asked the server a question."""
        script = "return performance.getEntriesByType('resource').map((e) => e.name)"
        return sum(f"/api/{question}?" in name for name in self.browser.execute_script(script))

    def shown(self):
        return self.browser.execute_script(WHAT_IS_SHOWN)

    def tips(self, count):
        """What the chart says of the first trial's first evaluations."""
        self.browser.execute_script("document.activeElement.blur()")
        return [self.press("#curves", Keys.RIGHT).text("#tip p") for _ in range(count)]

    def readouts(self):
        """For each series in sight, the value of each episode at the cursor."""
        script = """return [...document.querySelectorAll(".label")].map((label) =>
          [...label.querySelectorAll("b, .readouts span")].map((e) => e.textContent))"""
        return {name: values for name, *values in self.browser.execute_script(script)}

    def pixels(self, selector, position=0):
        """A canvas or an image, as rows of RGBA."""
        script = """const e = document.querySelectorAll(arguments[0])[arguments[1]];
          return e.toDataURL?.() ?? e.src"""
        data = self.browser.execute_script(script, selector, position).partition(",")[2]
        return np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(data))).convert("RGBA"))
