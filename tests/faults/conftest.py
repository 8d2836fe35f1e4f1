import pytest
from kafka import KafkaAdminClient

from support.processes import Processes
from support.rights import Site
from support.stream import open_stream


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as processes:
        yield processes


@pytest.fixture(scope="module")
def admin(own_broker):
    with KafkaAdminClient(bootstrap_servers=own_broker.address) as client:
        yield client


@pytest.fixture
def site(own_broker, admin, stream_name, tmp_path):
    with open_stream(own_broker.address, stream_name) as stream:
        yield Site(own_broker, admin, stream, tmp_path)
