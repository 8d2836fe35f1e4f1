import pytest
from kafka import KafkaAdminClient

from support.broker import NEEDS
from support.data import missing
from support.processes import Processes
from support.rights import Site
from support.secured_broker import SecuredBroker
from support.stream import open_stream


@pytest.fixture(scope="session")
def own_broker(tmp_path_factory):
    """Never ASKWISE_TEST_BROKER: these tests choose its listeners, and kill it."""
    if not SecuredBroker.can_be_installed():
        missing(f"needs a Kafka broker of its own to secure and to kill: {NEEDS}")
    broker = SecuredBroker(tmp_path_factory.mktemp("own-kafka"))
    try:
        broker.set_up()
        yield broker
    finally:
        broker.run("destroy")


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
