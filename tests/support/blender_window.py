"""Control of the Blender application's window on a virtual display, with real mouse and keyboard events."""

import json
import os
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ImageGrab

REQUIRED_PROGRAMS = ("Xvfb", "xdotool")
_SERVER_SCRIPT = Path(__file__).with_name("window_server.py")
_TIMEOUT_SECONDS = 120
_POLL_INTERVAL_SECONDS = 0.05
_LEFT_BUTTON = 1
RIGHT_BUTTON = 3
_MIN_LABEL_CORRELATION = 0.88
_LABEL_CORRELATION_MARGIN = 0.02


def wait_until(condition, description):
    """Poll `condition`, and return its first truthy value."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {_TIMEOUT_SECONDS} s waiting for {description}"
        time.sleep(_POLL_INTERVAL_SECONDS)
    return value


class BlenderWindow:
    """The client of window_server.py. Positions are in screen pixels from the top left."""

    def __init__(self, directory, display):
        self._directory = directory
        self._environment = os.environ | {"DISPLAY": display}

    def evaluate_code(self, code):
        """Run `code` in the window, and return the value of its last line. window_server.py defines its globals."""
        temporary_path = self._directory / "request.tmp"
        response_path = self._directory / "response.json"
        temporary_path.write_text(code)
        temporary_path.rename(self._directory / "request.py")
        wait_until(response_path.exists, code)
        response = json.loads(response_path.read_text())
        response_path.unlink()
        assert "error" not in response, response["error"]
        return response["value"]

    def execute_code(self, code):
        self.evaluate_code(f"{code}\nNone")

    def wait_for_expression(self, expression):
        return wait_until(lambda: self.evaluate_code(expression), expression)

    def redraw(self):
        self.execute_code("bpy.ops.wm.redraw_timer(type='DRAW_WIN_SWAP', iterations=1)")

    def send_input(self, *arguments):
        """Run xdotool, and wait for two iterations of Blender's event loop."""
        subprocess.run(["xdotool", *map(str, arguments)], env=self._environment, check=True)
        for _ in range(2):
            self.execute_code("")

    def move_mouse(self, x, y):
        self.send_input("mousemove", round(x), round(y))

    def click_mouse(self, x, y, button=_LEFT_BUTTON, modifier=None):
        self.move_mouse(x, y)
        if modifier:
            self.send_input("keydown", modifier)
        self.send_input("click", button)
        if modifier:  # separately, because Blender reads the keyboard's state when it handles the click
            self.send_input("keyup", modifier)

    def drag_mouse(self, start, end):
        self.move_mouse(*start)
        self.send_input("mousedown", _LEFT_BUTTON)
        self.move_mouse(*np.add(start, end) / 2)
        self.move_mouse(*end)
        self.send_input("mouseup", _LEFT_BUTTON)

    def type_text(self, text):
        """Replace the content of the active text field, and confirm it. A tab moves on to the next field."""
        self.send_input("key", "ctrl+a", "type", text)
        self.send_input("key", "Return")

    def find_label(self, text):
        """Wait until `text` is at rest on the screen, and return the centre of its lowest occurrence.

        Blender has no API for the positions of its buttons, so the text is matched as an image.
        """
        template = np.array(self.evaluate_code(f"render_label({text!r})"), np.uint8)
        positions = [None]

        def find_resting_position():
            scores = cv2.matchTemplate(self.capture_screenshot()[..., 0], template, cv2.TM_CCOEFF_NORMED)
            matches = np.argwhere(scores > max(scores.max() - _LABEL_CORRELATION_MARGIN, _MIN_LABEL_CORRELATION))
            positions.append((matches[-1] + np.divide(template.shape, 2))[::-1].tolist() if len(matches) else None)
            self.execute_code("")  # an animation advances
            return positions[-1] == positions[-2] and positions[-1]

        return wait_until(find_resting_position, f"the label '{text}'")

    def click_label(self, text, offset=(0, 0), modifier=None):
        self.click_mouse(*np.add(self.find_label(text), offset), modifier=modifier)

    def open_sidebar_tab(self):
        """Show the add-on's tab with only its first panel expanded."""
        self.execute_code("area.spaces.active.show_region_ui = True")
        self.redraw()
        self.execute_code("regions['UI'].active_panel_category = 'sitesynth'\narea.tag_redraw()")
        self.click_label("1  Background", modifier="ctrl")

    def open_panel(self, label):
        """Expand a collapsed panel, and collapse the others."""
        self.click_label(label, modifier="ctrl")

    def wait_until_idle(self):
        self.wait_for_expression("import_addon_module('ui.actions.jobs').is_idle()")

    def capture_screenshot(self):
        return np.asarray(ImageGrab.grab(xdisplay=self._environment["DISPLAY"]))


@contextmanager
def open_window(blender, directory, environment, size=(1280, 800)):
    """Start Xvfb and `blender`, and yield a BlenderWindow. Their output goes to `directory`/log.txt."""
    with ExitStack() as stack:

        def start_process(*command, **options):
            process = stack.enter_context(subprocess.Popen([*map(str, command)], **options))
            stack.callback(process.terminate)
            return process

        log_file = stack.enter_context((directory / "log.txt").open("w"))
        width, height = size
        xvfb_options = "-displayfd", 1, "-nolisten", "tcp", "-screen", 0, f"{width}x{height}x24"
        xvfb = start_process("Xvfb", *xvfb_options, stdout=subprocess.PIPE, stderr=log_file)
        display = f":{int(xvfb.stdout.readline())}"

        environment = {key: value for key, value in environment.items() if key != "WAYLAND_DISPLAY"}
        environment |= {"DISPLAY": display, "PYTHONUNBUFFERED": "1"}
        blender_options = "-noaudio", "-p", 0, 0, width, height, "-P", _SERVER_SCRIPT, "--", directory
        start_process(blender, *blender_options, env=environment, stdout=log_file, stderr=log_file)
        yield BlenderWindow(directory, display)
