"""The page's main path in Firefox, which is driven by WebDriver BiDi."""

import itertools
import json
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from websockets.sync.client import connect

import domi_jax as domi

FIREFOX = next(filter(None, map(shutil.which, ["firefox-esr", "firefox"])), None)
OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.auto": False,
    "app.update.disabledForTesting": True,
    "app.normandy.enabled": False,
    "app.shield.optoutstudies.enabled": False,
    "nimbus.rollouts.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "extensions.update.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}
ENTER, ESCAPE = "\ue007", "\ue00c"
PATIENCE = 60  # seconds


class FirefoxTab:
    def __init__(self, socket):
        self.socket, self.numbers, self.faults = socket, itertools.count(), []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        number = next(self.numbers)
        self.socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (reply := json.loads(self.socket.recv(PATIENCE))).get("id") != number:
            if reply["params"].get("type") == "javascript":
                self.faults.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def evaluate(self, code):
        how = {"expression": code, "target": {"context": self.context}, "awaitPromise": True}
        return self.send("script.evaluate", **how)["result"].get("value")

    def wait_for(self, selector, expression="true"):
        """The expression's value for that `element`, once it shows and the value is true."""
        code = f"""((element) => element?.checkVisibility() && ({expression}))(
            document.querySelector({json.dumps(selector)}))"""
        deadline = time.monotonic() + PATIENCE
        while not (value := self.evaluate(code)):
            assert not self.faults
            assert time.monotonic() < deadline, self.evaluate("document.body.innerText")
            time.sleep(0.1)
        return value

    def wait_for_text(self, selector, text):
        self.wait_for(selector, f"element.textContent.includes({json.dumps(text)})")

    def act(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self.send("input.performActions", context=self.context, actions=[source])

    def type(self, text):
        self.act("key", [{"type": t, "value": key} for key in text for t in ("keyDown", "keyUp")])

    def click(self, selector, times=1):
        box = json.loads(self.wait_for(selector, "JSON.stringify(element.getBoundingClientRect())"))
        move = {"type": "pointerMove", "x": int(box["x"]) + 20, "y": int(box["y"]) + 15}
        press = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self.act("pointer", [move, *press * times])

    def look(self):
        """Waits as a person would, and gives the name of the first photo."""
        self.wait_for("#stage .edge")
        self.evaluate("new Promise((f) => requestAnimationFrame(() => requestAnimationFrame(f)))")
        time.sleep(0.7)
        return self.wait_for("#stage img", "element.alt")


@pytest.fixture
def firefox(tmp_path_factory, monkeypatch):
    if FIREFOX is None:
        pytest.skip("Firefox is not on PATH")
    profile = tmp_path_factory.mktemp("firefox")
    monkeypatch.setenv("HOME", str(profile))
    monkeypatch.setenv("MOZ_REMOTE_SETTINGS_DEVTOOLS", "1")  # or else it ignores that server
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(on)});\n" for name, on in OFFLINE.items())
    Path(profile, "user.js").write_text("".join(lines))
    words = [
        FIREFOX,
        "--headless",
        "--no-remote",
        "--profile",
        profile,
        "--remote-debugging-port=0",
    ]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line.split()[-1] for line in process.stderr if "ws://127.0.0.1" in line)
            with connect(f"{address}/session", proxy=None) as socket:
                yield (tab := FirefoxTab(socket))
                assert not tab.faults
        finally:
            process.terminate()


@pytest.mark.slow
def test_a_round_is_labelled_and_scored_in_firefox(cameras, species, ask, serve, firefox):
    ask("photos", rows=12)
    firefox.send("browsingContext.navigate", context=firefox.context, url=serve(), wait="complete")
    firefox.wait_for("#who")
    firefox.type(f"Anna{ENTER}")
    firefox.click("#what button")
    firefox.wait_for("#stage", "element === document.activeElement")
    keys = {}
    for done in range(12):
        firefox.wait_for_text("#done-text", f"{done} of 12")
        firefox.wait_for("#offers", f"element.querySelectorAll('kbd').length === {len(keys)}")
        name = species(firefox.look())
        if done == 6:
            firefox.click("#impossible", times=2)
            firefox.wait_for_text("#done-text", "7 of 12")
            firefox.type("u")
            firefox.wait_for_text("#done-text", "6 of 12")
            firefox.click("[data-layout=group]")
            firefox.click(".tile.current", times=2)
            firefox.wait_for("#back-to-grid")
            firefox.type(ESCAPE)
            firefox.wait_for(".tile")
            firefox.click("[data-layout=one]")
            assert species(firefox.look()) == name
        firefox.type(keys.get(name, name + ENTER))
        keys.setdefault(name, str(len(keys) + 1))
    firefox.wait_for_text("#progress", "accuracy")
    firefox.wait_for_text("#saved", "All saved")
    data = domi.load("campaign")
    assert data.y[data.labelled].tolist() == list(map(species, data.origins[data.labelled]))
    assert data.labelled.sum() == 12
