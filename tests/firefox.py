"""Debian's Firefox, driven by its own Marionette protocol. Playwright can drive only its own build."""

import base64
import json
import os
import shutil
import socket
import subprocess
import time

import pytest

# It takes any free port, and looks up no host.
PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.trr.mode": 5, "network.proxy.type": 0}
# Its window is never under 500 pixels wide, so a style sheet narrows the part that shows the page.
PREFERENCES["toolkit.legacyUserProfileCustomizations.stylesheets"] = True
NARROW = "browser { min-width: 320px !important; max-width: 320px !important }"
PATIENCE = 90


class Firefox:
    def __init__(self, connection):
        self._stream = connection.makefile("rwb")
        self._receive()
        self.call("NewSession")

    def call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result.get("value", result) if isinstance(result, dict) else result

    def evaluate(self, expression):
        return self.call("ExecuteScript", script=f"return {expression}", args=[], sandbox=None)

    def wait_for(self, expression):
        return until(lambda: self.evaluate(expression))

    def type(self, selector, text):
        (element,) = self.call("FindElement", using="css selector", value=selector).values()
        self.call("ElementSendKeys", id=element, text=text)

    def pdf(self):
        return base64.b64decode(self.call("Print"))

    def _receive(self):
        size = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(size)))


def until(look):
    end = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < end
        time.sleep(0.1)
    return found


@pytest.fixture
def firefox(tmp_path):
    """Pages are 320 pixels wide in it."""
    if (path := shutil.which("firefox-esr") or shutil.which("firefox")) is None:
        pytest.skip("firefox is not on PATH")
    profile = tmp_path / "profile"
    (profile / "chrome").mkdir(parents=True)
    (profile / "chrome/userChrome.css").write_text(NARROW)
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in PREFERENCES.items()]
    (profile / "user.js").write_text("\n".join(lines))
    command = [path, "--headless", "--marionette", "--no-remote", "--profile", profile]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"HOME": str(tmp_path)}, **quiet) as process:
        try:
            named = profile / "MarionetteActivePort"
            port = int(until(lambda: named.exists() and named.read_text()))
            with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
                yield Firefox(connection)
        finally:
            process.terminate()
