"""Real VS Code: code-server with the packaged extension, in Chromium."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psutil
from playwright.sync_api import TimeoutError, expect

from scripts import tools
from tests.projects import write

PATIENCE_MS = 180_000
NAMED_SERVER = {"cascade.server.path": str(Path(sys.executable).with_name("cascade"))}
SETTINGS = {
    "files.autoSave": "off",
    "remote.autoForwardPorts": False,
    "telemetry.telemetryLevel": "off",
    "extensions.autoCheckUpdates": False,
    "workbench.enableExperiments": False,
    "workbench.startupEditor": "none",
    "workbench.welcomePage.walkthroughs.openOnInstall": False,
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "window.autoDetectColorScheme": True,
    "workbench.preferredDarkColorTheme": "Default Dark Modern",
    "workbench.preferredLightColorTheme": "Default Light Modern",
    "chat.disableAIFeatures": True,
    "security.workspace.trust.startupPrompt": "never",
    "editor.minimap.enabled": False,
    "editor.accessibilitySupport": "off",
    "breadcrumbs.enabled": False,
    "files.exclude": {"**/__pycache__": True, "**/.pytest_cache": True},
    "git.enabled": False,
    "npm.fetchOnlinePackageInfo": False,
    "json.schemaDownload.enable": False,
}


@contextmanager
def vscode(browser, package, data, root, *, trusted=True, settings=None):
    """A window on `root`. Everything that VS Code keeps goes under `data`, with a last screenshot."""
    home = tools.folder("code-server")
    # The window is a remote one, so a setting that names a program counts only on the machine's side.
    write(
        data,
        {"User/settings.json": json.dumps(SETTINGS), "Machine/settings.json": json.dumps(settings or {})},
    )
    command = [
        home / "bin/node",
        home / "share/code-server/out/node/entry.js",
        "--config",
        data / "config.yaml",
    ]
    command += ["--user-data-dir", data, "--extensions-dir", data / "extensions"]
    command += ["--disable-telemetry", "--disable-update-check"]
    options = {"env": {**os.environ, "EXTENSIONS_GALLERY": "{}"}, "stdin": subprocess.DEVNULL}
    subprocess.run([*command, "--install-extension", package], check=True, **options)

    command += ["--bind-addr", "127.0.0.1:0", "--auth", "none", "--disable-proxy"]
    command += ["--disable-workspace-trust"] * trusted
    process, address = until(lambda: _started(command, data / "output.log", options))
    context = browser.new_context(viewport={"width": 1280, "height": 720}, color_scheme="dark")
    page = context.new_page()
    try:
        page.set_default_timeout(PATIENCE_MS)
        page.goto(f"{address}/?folder={quote(str(root))}")
        yield Window(page, data, process)
    finally:
        with suppress(Exception):
            page.screenshot(path=data / "last.png", timeout=20_000)
        context.close()
        _end(process)


def _started(command, log, options):
    """None if code-server gave up on its own child, which a busy machine can make it do."""
    with log.open("w") as output:
        process = psutil.Popen(command, stdout=output, stderr=output, **options)
    said = until(lambda: re.search(r"http://127.0.0.1:\d+|timed out", log.read_text()))[0]
    return _end(process) if said == "timed out" else (process, said)


def _end(process):
    with suppress(psutil.NoSuchProcess):
        for started in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                started.kill()
    process.wait()


def until(condition):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return result


def _appears(locator):
    with suppress(TimeoutError):
        locator.wait_for(timeout=5000)
    return locator.is_visible()


class Window:
    def __init__(self, page, data, process):
        self.page, self.data, self.process = page, data, process
        self.status = page.locator('[id="cascade-lsp.cascade.route"]')
        self.picker = page.locator(".quick-input-widget")
        self.side_bar = page.locator(".part.sidebar")
        self.storage = data / "User/globalStorage/cascade-lsp.cascade"

    def sees(self, locator, text, patience_ms=PATIENCE_MS):
        expect(locator).to_contain_text(text, timeout=patience_ms)

    def command(self, title):
        def is_chosen():
            # The list is made as the palette opens, which can be before the extension's commands are known.
            # An editor that is still opening takes the focus, which closes the palette.
            self.page.keyboard.press("F1")
            with suppress(TimeoutError):
                self.picker.locator(".quick-input-box input").fill(f">{title}", timeout=5000)
                self.row(title).wait_for(timeout=5000)
                self.row(title).click(timeout=20_000)
                return True
            self.page.keyboard.press("Escape")

        until(is_chosen)

    def open(self, name):
        self.page.get_by_role("treeitem", name=name, exact=True).click(click_count=2)
        self.sees(self.page.locator(".tab.active"), name)

    def pick(self, label):
        """Chooses a row of the open quick pick."""
        self.picker.locator(".quick-input-box input").fill(label)
        self.row(label).click()

    def row(self, label):
        exactly = self.page.locator(".label-name", has_text=re.compile(rf"^\s*{re.escape(label)}$"))
        return self.picker.locator(".monaco-list-row", has=exactly).first

    def answer(self, title, text):
        """Fills in the input box with this title."""
        self.asks(title)
        self.picker.locator(".quick-input-box input").fill(text)
        self.page.keyboard.press("Enter")

    def asks(self, title):
        self.picker.locator(".quick-input-title", has_text=title).wait_for()

    def notice(self, text):
        """The notification with this text, in the list that keeps it after its toast has gone."""
        found = self.page.locator(".notifications-center .notification-list-item", has_text=text).first

        def is_shown():
            # A click can be lost on a busy machine, and the list can close again.
            if not self.page.locator(".notifications-center.visible").count():
                self.page.locator('[id="status.notifications"]').click()
            return _appears(found)

        until(is_shown)
        return found

    def reload(self):
        with self.page.expect_event("load"):
            self.command("Developer: Reload Window")
        self.status.wait_for()

    def side_row(self, text):
        return self.side_bar.locator(".monaco-list-row", has_text=text).first

    def press(self, text, button):
        """One of the buttons that a row of the side bar shows under the mouse."""

        def is_pressed():
            with suppress(TimeoutError):  # The rows can move from under the mouse.
                self.side_row(text).hover()
                self.side_row(text).get_by_role("button", name=button).wait_for(timeout=5000)
                self.side_row(text).get_by_role("button", name=button).click(timeout=20_000)
                return True

        until(is_pressed)

    def marks(self):
        """The words that decorations add after lines of the editor."""
        words = "spans => spans.map(span => getComputedStyle(span, '::after').content)"
        found = self.page.locator(".view-line span[class*=TextEditorDecorationType]").evaluate_all(words)
        return [text.strip('"') for text in found if text != "none"]

    def pictures(self, stem):
        """The window in dark and light, with a narrow and a wide side bar."""
        self.command("Notifications: Clear All Notifications")
        for width in (240, 470):
            box = self.side_bar.bounding_box()
            self.page.mouse.move(box["x"] + box["width"], 400)
            self.page.mouse.down()
            self.page.mouse.move(box["x"] + width, 400, steps=3)
            self.page.mouse.up()
            self.page.mouse.move(900, 600)
            for scheme, theme in (("light", "vs"), ("dark", "vs-dark")):
                self.page.emulate_media(color_scheme=scheme)
                self.page.locator(f".monaco-workbench.{theme}").wait_for()
                self.page.screenshot(path=f"{stem}-{scheme}-{width}.png")

    def tooltip(self):
        self.page.mouse.move(600, 300)
        self.status.hover()
        return self.page.locator(".workbench-hover")

    @property
    def editor(self):
        return self.page.locator(".editor-instance > .monaco-editor .view-lines")

    def log(self):
        return "".join(file.read_text() for file in self.data.glob("logs/**/cascade-lsp.cascade/Cascade.log"))
