"""`cordon run -- true` from an unpacked image, against the same without one."""

from collections.abc import Iterator

from bench.figure import Figure
from bench.start import BURST, CORDON, GAP, compare
from bench.timing import step, time_steps
from harness.cordon import Cordon
from harness.images import Image, base, write_layout


def measure(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    layout = write_layout(cordon.outside / "image", Image([base()]))
    in_image = ["cordon", "run", "--image", str(layout), "--", "true"]
    # The node builds spares like the last sandbox, so each kind is timed in runs of its own.
    for what, pause in [("20 ms apart", GAP), ("back to back", 0)]:
        steps = [
            entry
            for argv, label in [(in_image, "cordon"), (CORDON, "no image")] * (2 if quick else 20)
            for entry in [*[step(argv, pause=GAP)] * 3, *[step(argv, label, pause)] * BURST]
        ]
        yield from compare(f"start from an image, {what}", time_steps(cordon, steps), "no image", 2)
