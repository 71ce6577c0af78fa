"""Time from a verdict's key press until the next case is on screen, in Chromium.

    python -m benchmarks.console_speed [--cases 30]

Both ends are the browser's own: the key event's time stamp, and the time at which it presented
the frame with the next item (Element Timing).
"""

import argparse
import tempfile
import time

import numpy as np
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.bundles import picture, publish_colours, publish_echo, unsure
from tests.support.server import Server

GREY = (100, 100, 100)
MANY = [f"class_{number}" for number in range(1000)]
STOPWATCH = """
    window.waits = [];
    let pressedAt = Infinity;
    addEventListener("keydown", ({ key, timeStamp }) => {
        if (key === "1" || key === "Enter") pressedAt = timeStamp;
    }, { capture: true });
    new MutationObserver(() => {
        document.querySelector(".item img, .item dd")?.setAttribute("elementtiming", "item");
    }).observe(document, { childList: true, subtree: true });
    new PerformanceObserver((entries) => {
        for (const { renderTime } of entries.getEntries()) {
            if (renderTime < pressedAt) continue;
            waits.push(renderTime - pressedAt);
            pressedAt = Infinity;
        }
    }).observe({ type: "element" });
"""


def measure(browser, server, model, item, cases, look_seconds, query=""):
    for _ in range(cases + 1):
        server.admin.predict(model, item)
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.add_init_script(STOPWATCH)
        page = context.new_page()
        page.goto(f"{server.url}/console/#token={server.user('reviewer').token}")
        page.get_by_role("link", name=model).click()
        expect(page.locator(".item")).to_be_visible()
        for answered in range(1, cases + 1):
            page.keyboard.type(query)
            time.sleep(look_seconds)
            page.keyboard.press("Enter" if query else "1")
            while page.evaluate("waits.length") < answered:
                time.sleep(0.1)
        return page.evaluate("waits")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=30)
    cases = parser.parse_args().cases
    photo = picture(GREY, size=3464, format="JPEG", noise=60)
    runs = [
        ("28 px image", "small", picture(GREY, size=28), cases, 0.25),
        ("1,000 numbers, 1,000 classes", "many", unsure(width=1000), cases, 0.25, "77"),
        (f"12 MP photo, {len(photo) / 1e6:.1f} MB", "photos", photo, cases // 3, 2),
    ]
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder)
        publish_colours(server.store, "small")
        publish_colours(server.store, "photos")
        publish_echo(server.store, "many", MANY)
        with server, chromium() as browser:
            print(f"Chromium {browser.version}")
            print(f"{'item':30} {'cases':>5} {'look':>7} {'median':>9} {'slowest':>9}")
            for name, model, item, count, look, *query in runs:
                waits = measure(browser, server, model, item, count, look, *query)
                figures = f"{np.median(waits):6.0f} ms {max(waits):6.0f} ms"
                print(f"{name:30} {len(waits):5} {look:5.2f} s {figures}", flush=True)


if __name__ == "__main__":
    main()
