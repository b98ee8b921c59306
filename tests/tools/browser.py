"""Headless Chromium, driven over the DevTools protocol on a pair of pipes."""
import itertools
import json
import os
import select

from tools.session import TIMEOUT_S

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    # The tests run as root.
    "--no-sandbox",
    "--disable-gpu",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


class Browser:
    def __init__(self, session):
        # It reads from descriptor 3 and writes to 4.
        script = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        home = session.folder / "browser"
        environment = os.environ | {"HOME": str(home), "TMPDIR": str(session.folder)}
        command = ["sh", "-c", script, "sh", *FLAGS, f"--user-data-dir={home}", "about:blank"]
        self.process = session.start(*command, env=environment)
        self.ids = itertools.count(1)
        self.unread, self.events, self.tab = b"", [], {}
        target = self.send("Target.createTarget", url="about:blank")
        self.tab = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")
        self.resize(1280, 900)

    def receive(self):
        stream = self.process.popen.stdout
        while b"\0" not in self.unread:
            assert select.select([stream], [], [], TIMEOUT_S)[0], "timed out waiting for Chromium"
            assert (more := stream.read(1 << 20)), "Chromium has ended"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def send(self, method, **params):
        request = {"id": next(self.ids), "method": method, "params": params} | self.tab
        self.process.popen.stdin.write(json.dumps(request).encode() + b"\0")
        while (reply := self.receive()).get("id") != request["id"]:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)

    def open(self, path, scripts=True, scheme="light"):
        self.send("Emulation.setScriptExecutionDisabled", value=not scripts)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.send("Emulation.setEmulatedMedia", features=features)
        self.events = []
        self.send("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def evaluate(self, expression):
        result = self.send("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def each(self, selector, expression="e.textContent"):
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{elements}.map(e => {expression})")

    def point_at(self, selector, text="", across=0.5):
        """Moves the mouse to the first such element that holds the text."""
        x, y = self.evaluate(
            f"""{{
                const e = [...document.querySelectorAll({json.dumps(selector)})]
                    .find(e => e.textContent.includes({json.dumps(text)}));
                e.scrollIntoView({{block: "center"}});
                const box = e.getBoundingClientRect();
                [box.left + box.width * {across}, box.top + box.height / 2];
            }}"""
        )
        self.send("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        return {"x": x, "y": y}

    def click(self, selector, text=""):
        place = self.point_at(selector, text)
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def choose(self, selector, text):
        self.evaluate(
            f"""{{
                const e = document.querySelector({json.dumps(selector)});
                e.value = [...e.options].find(option => option.text == {json.dumps(text)}).value;
                e.dispatchEvent(new Event("change"));
            }}"""
        )

    def requests(self):
        urls = [params["request"]["url"] for params in self.seen("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith("data:")]

    def problems(self):
        """Exceptions, dialogs, and messages, among them those of the page's own policy."""
        kinds = ["Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"]
        return [
            seen for kind in kinds + ["Page.javascriptDialogOpening"] for seen in self.seen(kind)
        ]
