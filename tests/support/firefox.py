"""Headless Firefox, driven over WebDriver BiDi, with the few calls of a Playwright page we use.

Playwright itself needs its own build of Firefox, which a system's packages do not have.
"""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
NO_NETWORK = {"network.dns.disabled": True, "network.captive-portal-service.enabled": False}
PHONE = {
    "ui.primaryPointerCapabilities": 1,
    "dom.w3c_touch_events.enabled": 1,
    "layout.css.prefers-color-scheme.content-override": 0,
    "widget.gtk.overlay-scrollbars.enabled": True,
}


class FirefoxPage:
    def __init__(self, socket, viewport):
        self._socket, self._numbers, self.errors = socket, count(), []
        self._ask("session.new", capabilities={})
        self._ask("session.subscribe", events=["log.entryAdded"])
        self._context = self._ask("browsingContext.create", type="tab")["context"]
        self._ask("browsingContext.setViewport", context=self._context, viewport=viewport)

    def _ask(self, method, **params):
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (answer := json.loads(self._socket.recv(120))).get("id") != number:
            self.errors += [answer] * (answer["params"].get("level") == "error")
        assert answer["type"] == "success", answer
        return answer["result"]

    def goto(self, url):
        self._ask("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def go_back(self):
        self._ask("browsingContext.traverseHistory", context=self._context, delta=-1)

    def evaluate(self, expression):
        answer = self._ask(
            "script.evaluate",
            expression=f"Promise.resolve({expression}).then((x) => JSON.stringify(x ?? null))",
            target={"context": self._context},
            awaitPromise=True,
        )
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def press(self, x, y, kind):
        steps = [{"type": "pointerMove", "x": round(x), "y": round(y)}]
        steps += [{"type": each, "button": 0} for each in ("pointerDown", "pointerUp")]
        source = {"type": "pointer", "id": kind, "parameters": {"pointerType": kind}}
        self._ask(
            "input.performActions", context=self._context, actions=[source | {"actions": steps}]
        )


@contextmanager
def open_firefox(profile, viewport, is_phone):
    assert FIREFOX, "Install Firefox, as with: apt install firefox-esr"
    settings = NO_NETWORK | (PHONE if is_phone else {"ui.primaryPointerCapabilities": 6})
    lines = [f"user_pref({json.dumps(k)}, {json.dumps(x)});" for k, x in settings.items()]
    (profile / "user.js").write_text("\n".join(lines))
    line = [FIREFOX, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
    with subprocess.Popen(
        line, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as process:
        try:
            address = next(found[0] for x in process.stderr if (found := re.search(r"ws://\S+", x)))
            with connect(f"{address}/session", proxy=None, max_size=None) as socket:
                yield FirefoxPage(socket, viewport)
        finally:
            process.terminate()
