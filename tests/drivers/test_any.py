"""What `./dev test drivers` asks of every driver, besides the end-to-end tests that it lists."""

import pytest

from harness.services import ALLOW, URL, reached, start_service
from harness.state import error_of

SUITE_SECONDS = 3600


def test_the_escape_suite_admits_it(cordon):
    (cordon.state / f"drivers/{cordon.driver}/admission.json").unlink()
    assert error_of(cordon, "run", "--", "true")["code"] == "driver_not_admitted"
    print(cordon("driver", "admit", cordon.driver, timeout=SUITE_SECONDS).out)
    (row,) = [
        row for row in cordon("driver", "list", "--json").json() if row["name"] == cordon.driver
    ]
    assert row["admitted"]["contained"] > 100
    cordon.sh("true", "--name", "job")
    assert cordon.inspect("job")["driver"] == cordon.driver


@pytest.mark.parametrize("native", ["caller", "callee"])
def test_its_sandboxes_and_native_ones_call_each_other(cordon, native):
    caller, callee = (("--on", "native") * (native == side) for side in ("caller", "callee"))
    start_service(cordon, "--expose", "8080", *callee)
    cordon.sh(f"curl -sf {URL}/", *caller, code=7)
    assert reached(cordon) == []
    cordon.sh(f"curl -sf {URL}/", *caller, *ALLOW)
    assert len(reached(cordon)) == 1
