"""GET /metrics, as Prometheus's own client library reads it."""

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from harness import manual
from harness.api import ask, listen, mint
from harness.approvals import visit

PROPOSAL = {"host": "other.example.test", "port": 443, "reason": "needed"}


def test_the_metrics_parse_and_follow_what_happens(cordon):
    port, token = listen(cordon), mint(cordon, "reviewer")

    def scrape():
        answer = ask(port, "/metrics", token)
        assert answer.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        families = list(text_string_to_metric_families(answer.body.decode()))
        assert all(family.documentation and family.type != "unknown" for family in families)
        samples = [sample for family in families for sample in family.samples]
        values = {
            (one.name.removeprefix("cordon_"), *one.labels.values()): one.value for one in samples
        }
        assert len(values) == len(samples)
        return values

    first = scrape()
    assert [key[0] for key, value in first.items() if value] == ["build_info"]
    cordon.sh("! touch .git/hooks/a && ! touch .git/hooks/b", "--name", "done")
    cordon.detach("job")
    cordon("approve", visit(cordon, "job", "/v1/proposals", PROPOSAL)[1]["id"])
    visit(cordon, "job", "/v1/proposals", {**PROPOSAL, "port": 8443})
    denied = sum(one.get("count", 1) for one in cordon.audit("done") if one["class_uid"] == 1001)
    expected = {
        ("sandboxes", "running"): 1,
        ("sandboxes", "stopped"): 1,
        ("launches_total",): 2,
        ("launch_duration_seconds_count",): 2,
        ("launch_duration_seconds_bucket", "+Inf"): 2,
        ("ends_total", "exit"): 1,
        ("revisions_total",): 1,
        ("approvals_pending",): 1,
        ("approvals_raised_total",): 2,
        ("approvals_settled_total", "approved"): 1,
        ("decisions_total", "file", "denied"): denied,
    }
    now = scrape()
    assert now.keys() == first.keys() and {key: now[key] for key in expected} == expected
    assert denied >= 2 and now["usage_memory_bytes",] > 0 and now["usage_processes",] >= 1

    cordon("rm", "done")
    now = scrape()
    assert (now["sandboxes", "stopped"], now["decisions_total", "file", "denied"]) == (0, denied)


@pytest.mark.usefixtures("low_ports")  # the page names its port
def test_the_manuals_scrape_settings(cordon):
    (job,) = yaml.safe_load(manual.example("api.md", "scrape_configs"))["scrape_configs"]
    host, port = job["static_configs"][0]["targets"][0].split(":")
    assert host == "127.0.0.1" and "credentials_file" in job["authorization"]
    cordon.write(cordon.config / "node.yaml", f"listen: {port}\n")
    answer = ask(int(port), job.get("metrics_path", "/metrics"), mint(cordon, "reviewer"))
    assert b"cordon_build_info" in answer.body
