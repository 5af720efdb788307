"""What a person sees of the page, at the width of a phone and of a desk."""

import re

from tests.support import eventually

PHONE, DESK = {"width": 390, "height": 844}, {"width": 1280, "height": 900}
METRIC = re.compile(r"°C|\d K\b|kPa|\bbar\b|MJ|[kM]W|m³|kg|m/s|g/mol")
RAW = re.compile(
    r"Errno|Error\b[:(]|Traceback|undefined|\bnull\b|\bNone\b|\bnan\b|NaN|\{\w+\}|_k\b"
)

# Notes where each label was put on its canvas, since that was last cleared.
_NOTE_LABELS = """
const { fillText, clearRect } = CanvasRenderingContext2D.prototype;
Object.assign(CanvasRenderingContext2D.prototype, {
  clearRect(...box) { this.canvas.labels = []; clearRect.apply(this, box); },
  fillText(text, x, y, ...more) {
    const size = this.measureText(text);
    if (this.getTransform().b === 0) this.canvas.labels.push({
      text, left: x - size.actualBoundingBoxLeft, right: x + size.actualBoundingBoxRight,
      top: y - size.actualBoundingBoxAscent, bottom: y + size.actualBoundingBoxDescent,
    });
    fillText.call(this, text, x, y, ...more);
  },
});
"""
_OUT_OF_VIEW = """() => [...document.querySelectorAll("td, th, dd, .tiles strong, .story, code")]
  .filter((node) => node.checkVisibility() && !node.closest(".uplot"))
  .filter((node) => node.getBoundingClientRect().right
    > node.closest(".tiles > div, article, .table").getBoundingClientRect().right + 1)
  .map((node) => node.textContent)"""


class Screen:
    def __init__(self, page, units):
        self.page, self.units = page, units
        page.add_init_script(_NOTE_LABELS)

    def either(self, metric, us):
        return us if self.units == "us" else metric

    def refresh(self):
        """Has the page ask again at once, as when its tab comes to the front."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def shows(self, selector, text=""):
        """Waits for some words, and gives all those of their element."""
        found = self.page.locator(selector, has_text=text).first
        eventually(found.is_visible)  # `wait_for` sleeps for up to half a second between looks
        return found.text_content()

    def open(self, section):
        self.page.click(f"#{section} summary")

    def labels(self, selector):
        canvas = self.page.wait_for_selector(f"{selector} canvas")
        return self.page.wait_for_function(
            "c => c.labels?.length && c.labels", arg=canvas
        ).json_value()

    def widths(self):
        """Goes through both widths, and requires that all is in view and fit to be read."""
        for size in PHONE, DESK:
            self.page.set_viewport_size(size)
            self.page.evaluate("new Promise(r => requestAnimationFrame(() => setTimeout(r)))")
            assert self.page.evaluate("document.documentElement.scrollWidth") == size["width"]
            assert self.page.evaluate(_OUT_OF_VIEW) == []
            text = self.page.inner_text("body")
            assert not RAW.search(text)
            assert self.units != "us" or not METRIC.search(text)
            yield size

    def check(self):
        list(self.widths())

    def is_on_first_screen(self, selector):
        box = self.page.locator(selector).first.bounding_box()
        return 0 <= box["y"] < box["y"] + box["height"] <= self.page.viewport_size["height"]
