"""Uses any page as a reader would, and lists its faults: `python tests/report/explorer.py PAGE.html ...`.

The loops run inside the page: explorer_steps.js takes the steps, and explorer_reading.js reads the result.
"""

import argparse
import shutil
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import sync_playwright

WIDTHS = (1280, 390)  # a desk and a phone
STEPS = ("numbers", "links", "layout", "controls")
_SCRIPTS = [Path(__file__).with_name(f"explorer_{name}.js") for name in ("reading", "steps")]


class Fault(NamedTuple):
    kind: str
    where: str
    what: str

    def __str__(self):
        return f"{self.kind}, in {self.where}: {self.what}"


def explore(browser, path, width, steps=STEPS):
    """The faults of the page at `path`, opened offline. Like faults in one place are listed once."""
    address, errors = Path(path).resolve().as_uri(), []
    source = "\n".join(script.read_text(encoding="utf-8") for script in _SCRIPTS)
    with browser.new_page(viewport={"width": width, "height": 900}, offline=True) as page:
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda said: said.type == "error" and errors.append(said.text))
        page.goto(address)
        found = page.evaluate(f"(steps) => {{ {source}\n return explore(steps); }}", list(steps))
    failed = [Fault("script error", "the page", error) for error in dict.fromkeys(errors)]
    return failed + [Fault(*fault) for fault in found]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="+", type=Path)
    parser.add_argument("--width", type=int, action="append", help="by default, a desk and a phone")
    parser.add_argument("--step", choices=STEPS, action="append", help="by default, all")
    asked, count = parser.parse_args(), 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for path in asked.pages:
            for width in asked.width or WIDTHS:
                faults = explore(browser, path, width, asked.step or STEPS)
                print(f"{path} at {width} px: {len(faults) or 'no'} faults", *faults, sep="\n  ", flush=True)
                count += len(faults)
        browser.close()
    return 1 if count else 0


if __name__ == "__main__":
    raise SystemExit(main())
