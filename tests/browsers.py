"""Chromium and Firefox behind one small interface, for the tests of touch, keys and resizing.

Playwright drives only its own build of Firefox, so the system's is driven by its protocol, Marionette.
"""

import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
HEIGHT = 800
_PATIENCE = 120  # seconds
_KEYS = {"Tab": "\ue004", "Enter": "\ue007", "ArrowRight": "\ue014", "ArrowDown": "\ue015"}


def eventually(condition):
    """The first true value of `condition`."""
    deadline = time.monotonic() + _PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "It did not come about."
        time.sleep(0.1)
    return value


class Chromium:
    def __init__(self, browser):
        self._page = browser.new_page(has_touch=True, offline=True)

    def open(self, path):
        self._page.goto(path.as_uri())

    def resize(self, width):
        self._page.set_viewport_size({"width": width, "height": HEIGHT})

    def call(self, function, argument=None):
        return self._page.evaluate(function, argument)

    def tap(self, x, y):
        self._page.touchscreen.tap(x, y)

    def press(self, key):
        self._page.keyboard.press(key)


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()  # its greeting
        self._send("NewSession")

    def open(self, path):
        self._send("Navigate", url="about:blank")
        self._send("Navigate", url=path.as_uri())

    def resize(self, width):
        self._send("SetWindowRect", width=width, height=HEIGHT)

    def call(self, function, argument=None):
        script = f"return ({function})(arguments[0])"
        return self._send("ExecuteScript", script=script, args=[argument])["value"]

    def tap(self, x, y):
        steps = [{"type": "pointerMove", "x": round(x), "y": round(y)}]
        steps += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        finger = {"type": "pointer", "id": "finger", "parameters": {"pointerType": "touch"}, "actions": steps}
        self._send("PerformActions", actions=[finger])

    def press(self, key):
        steps = [{"type": kind, "value": _KEYS[key]} for kind in ("keyDown", "keyUp")]
        self._send("PerformActions", actions=[{"type": "key", "id": "keys", "actions": steps}])

    def _send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        *_, error, result = self._receive()
        assert error is None, error
        return result

    def _receive(self):
        length = b""
        while (byte := self._stream.read(1)) != b":":
            assert byte, "Firefox has gone."
            length += byte
        return json.loads(self._stream.read(int(length)))


@contextmanager
def firefox(profile):
    """Headless, with a new profile in the folder `profile`, where it writes the port that it took."""
    (profile / "user.js").write_text('user_pref("marionette.port", 0);', encoding="utf-8")
    command = [FIREFOX, "--headless", "--marionette", "--offline", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            noted = profile / "MarionetteActivePort"
            port = eventually(lambda: noted.exists() and noted.read_text(encoding="utf-8").strip())
            with (
                socket.create_connection(("127.0.0.1", int(port)), _PATIENCE) as link,
                link.makefile("rwb") as stream,
            ):
                yield Firefox(stream)
        finally:
            process.terminate()
