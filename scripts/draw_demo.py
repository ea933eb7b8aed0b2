"""Draw the README's picture from the folder that scripts/demo.sh leaves. It needs Chromium.

python scripts/draw_demo.py RUN docs/demo.png
"""

import shutil
import sys
from base64 import b64encode
from pathlib import Path

from playwright.sync_api import sync_playwright

PAIR = (
    """<body style="margin:0;display:flex;gap:24px;padding:16px;background:white;font:600 20px sans-serif">{}</body>"""
)
FIGURE = """<div style="flex:1"><p style="margin:0 0 10px;text-align:center">{}</p>
<img style="width:100%;border:1px solid #ccc" src="data:image/png;base64,{}"></div>"""


def main(run: Path, picture: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1060, "height": 920})
        page.goto((run / "tune.html").resolve().as_uri())
        page.evaluate("document.querySelector('audio').currentTime = 4.6")
        page.wait_for_timeout(500)
        halves = {
            "Composed, engraved and played": (run / "tune.png").read_bytes(),
            "Heard again from that sound, to play along with": page.screenshot(),
        }
        figures = (FIGURE.format(caption, b64encode(png).decode()) for caption, png in halves.items())
        page = browser.new_page(viewport={"width": 1500, "height": 100})
        page.set_content(PAIR.format("".join(figures)))
        page.screenshot(path=picture, full_page=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
