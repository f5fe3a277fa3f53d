"""The README's picture: the page of `halluguard check --html`, with the shipped checker's real verdicts.

python -m benchmarks.picture
"""

import io
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from benchmarks.browser import chromium
from halluguard import Guard
from halluguard.pages import write_check_page

OUT = Path(__file__).parent.parent / "docs/images/report.png"

ANSWERS = [  # id, prompt, sources, answer
    (
        "returns",
        "Can I send a bicycle back?",
        [
            "Unused bicycles can be returned within 30 days of delivery.",
            "Refunds go to the original payment card. Collection from your home is free.",
        ],
        "Happy to help! You can return an unused bicycle within 90 days of delivery. "
        "Collection from your home is free. Refunds go to the original payment card.",
    ),
    (
        "opening-hours",
        "When is the workshop open?",
        ["The workshop is open from Monday to Friday, 9 am to 6 pm."],
        "The workshop is open on weekdays from 9 am to 6 pm.",
    ),
]


def main() -> None:
    guard = Guard()
    items = [
        (name, prompt, sources, guard.check(answer, context=sources, prompt=prompt))
        for name, prompt, sources, answer in ANSWERS
    ]
    with TemporaryDirectory() as folder, chromium() as browser:
        write_check_page(path := Path(folder, "report.html"), items)
        page = browser.new_page(viewport={"width": 940, "height": 400}, device_scale_factor=1.5)
        page.goto(path.as_uri())
        picture = Image.open(io.BytesIO(page.screenshot(full_page=True)))
    picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(OUT, optimize=True)


if __name__ == "__main__":
    main()
