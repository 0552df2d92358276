"""The cluster that `./dev test cluster` has started, with the chart installed in it."""

import json
import os
import uuid
from contextlib import closing

import pytest

from harness.cluster import REPOSITORY, Cluster, Release
from harness.drivers import PlacedCordon
from harness.servers import enter_private_network


@pytest.fixture(scope="session", autouse=True)
def private_network():
    if "CORDON_CLUSTER" in os.environ:
        Cluster().enter_network()
    elif os.getuid() == 0:
        enter_private_network()


@pytest.fixture(scope="session")
def cluster():
    return Cluster()


@pytest.fixture(scope="session")
def image(cluster):
    return f"{REPOSITORY}@{cluster.load_image('/usr/bin/curl')}"


@pytest.fixture(scope="session")
def release(cluster, image):
    """Its own node waits for a volume, and never gets one."""
    with closing(Release(cluster, f"test-{uuid.uuid4().hex[:6]}", image)) as installed:
        yield installed


@pytest.fixture
def place(stage, account, release, cleanup):
    """place(**options) is a node on this machine, with the chart's Role and no more."""

    def make(**options):
        config = stage / "kubeconfig"
        config.write_text(json.dumps(release.kubeconfig))
        options = {"image": release.image, "start_timeout": 110, **options}
        entry = {"options": options, "env": {"KUBECONFIG": str(config)}}
        return cleanup.enter_context(closing(PlacedCordon(stage, account, "kubernetes", entry)))

    return make
