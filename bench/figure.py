"""One line of the report."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

ROW = "  {:<34}{:>13}{:>13}  {:<14}{:>6}  {:<8}{}"
HEADING = ROW.format("", "Cordon", "peer", "", "ratio", "target", "").rstrip()


@dataclass(frozen=True)
class Figure:
    what: str
    unit: str
    ours: float
    theirs: float
    peer: str
    target: float | None = None  # for ours / theirs
    more_is_better: bool = False

    def __str__(self) -> str:
        ratio = self.ours / self.theirs
        target = verdict = ""
        if self.target is not None:
            met = ratio >= self.target if self.more_is_better else ratio <= self.target
            target = f"{'>=' if self.more_is_better else '<='} {self.target:g}"
            verdict = "met" if met else "MISSED"
        return ROW.format(
            self.what,
            f"{self.ours:.2f} {self.unit}",
            f"{self.theirs:.2f} {self.unit}",
            self.peer,
            f"{ratio:.3f}",
            target,
            verdict,
        ).rstrip()


def percentile(samples: Sequence[float], rank: int) -> float:
    return statistics.quantiles(samples, n=100, method="inclusive")[rank - 1]
