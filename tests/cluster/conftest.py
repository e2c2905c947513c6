import secrets

import pytest

from tests.cluster.backend import Backend
from tests.cluster.cluster import running, why_impossible
from tests.cluster.release import Release, create_secrets
from tests.cluster.workloads import Workloads
from tests.harness.skips import lacking


@pytest.fixture(scope="package")
def shared_cluster(tmp_path_factory):
    if reason := why_impossible():
        lacking(reason)
    with running(tmp_path_factory.mktemp("cluster")) as cluster:
        create_secrets(cluster)
        yield cluster


@pytest.fixture
def cluster(probes, request):
    # Asked for here, so that nothing is built on a machine that has no probes.
    return request.getfixturevalue("shared_cluster")


@pytest.fixture
def backend(cluster):
    with Backend(cluster) as serving:
        yield serving


@pytest.fixture
def telemetry(backend):
    return backend.telemetry


@pytest.fixture
def workloads(cluster, backend):
    created = Workloads(cluster, f"team-{secrets.token_hex(3)}", backend.endpoint)
    yield created
    created.delete()


@pytest.fixture
def release(cluster, backend):
    chart = Release(cluster, backend)
    yield chart
    chart.uninstall()
