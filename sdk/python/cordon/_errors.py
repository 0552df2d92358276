"""What a call can raise."""

from typing import TYPE_CHECKING

from cordon.models import ErrorDetail

if TYPE_CHECKING:
    from cordon._process import Result

CONTAINMENT_CODES = {
    "baseline_changed",
    "driver_cannot_enforce",
    "driver_not_admitted",
    "driver_unavailable",
    "idmap_unavailable",
    "kernel_too_old",
    "landlock_unavailable",
    "limit_unavailable",
    "mount_failed",
    "namespace_limit",
    "policy_mismatch",
    "policy_unsupported",
    "proc_masked",
    "ptrace_disabled",
    "review_unsupported",
    "sandbox_failed",
    "seccomp_listener_taken",
    "seccomp_unavailable",
    "userns_disabled",
    "userns_restricted",
}


class CordonError(Exception):
    """Cordon failed or refused. `code` is stable, and `hint` says what to do next."""

    def __init__(self, code: str, message: str, hint: str = ""):
        super().__init__(code, message, hint)
        self.code = code
        self.message = message
        self.hint = hint
        self.file: str | None = None
        self.line: int | None = None
        self.column: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        text = f"{place}: {self.message}" if place else self.message
        return f"{text} [{self.code}]" + (f"\n  hint: {self.hint}" if self.hint else "")


class ContainmentError(CordonError):
    """This machine or driver cannot enforce the policy, so the workload does not run."""


class CommandError(CordonError):
    """From `Result.check`: the command ended with a status other than 0."""

    result: "Result"


def from_detail(detail: ErrorDetail) -> CordonError:
    kind = ContainmentError if detail["code"] in CONTAINMENT_CODES else CordonError
    error = kind(detail["code"], detail["message"], detail.get("hint") or "")
    error.file, error.line = detail.get("file"), detail.get("line")
    error.column = detail.get("column")
    return error


def node_lost(how: str = "left in the middle of its answer") -> CordonError:
    return CordonError("node_lost", f"the node {how}", "it may have acted; see node.log")
