"""Finding browsers, and driving a stock Firefox, which Playwright does not, by WebDriver BiDi."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from websockets.sync.client import connect

from support.commands import wait_for

NO_NETWORK = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if not found and not os.environ.get("CI"):
        pytest.skip(f"there is no {names[0]} on PATH")
    return found


class Tab:
    def __init__(self, socket, url, size):
        self._socket, self.viewport_size = socket, size
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.getTree")["contexts"][0]["context"]
        self.send("browsingContext.navigate", context=self.context, url=url, wait="complete")
        self.send("browsingContext.setViewport", context=self.context, viewport=size)

    def send(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        reply = json.loads(self._socket.recv(timeout=120))
        assert reply["type"] == "success", reply
        return reply["result"]

    def evaluate(self, function, argument=None):
        code, target = f"JSON.stringify(({function})({json.dumps(argument)}))", self.context
        reply = self.send(
            "script.evaluate", expression=code, target={"context": target}, awaitPromise=False
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def press_right(self):
        keys = [{"type": kind, "value": "\ue014"} for kind in ("keyDown", "keyUp")]
        actions = [{"type": "key", "id": "keyboard", "actions": keys}]
        self.send("input.performActions", context=self.context, actions=actions)


@contextmanager
def firefox(profile, url, size):
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in NO_NETWORK.items())
    (profile / "user.js").write_text("".join(lines))
    options = "--headless", "--no-remote", "--remote-debugging-port", "0", "--profile", profile
    command, server = [program("firefox-esr", "firefox"), *options], "WebDriverBiDiServer.json"
    with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}) as process:
        try:
            wait_for(lambda: (profile / server).exists() and (profile / server).read_text())
            address = "ws://{ws_host}:{ws_port}/session"
            address = address.format(**json.loads((profile / server).read_text()))
            with connect(address, proxy=None, open_timeout=120) as socket:
                yield Tab(socket, url, size)
        finally:
            process.kill()
