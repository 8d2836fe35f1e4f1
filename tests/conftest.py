import gc
import logging
import os
import signal
import tempfile
import uuid
from functools import cache

import pytest
import typer.testing

from support.broker import NEEDS, LocalBroker, SharedBroker
from support.browser import chromium
from support.data import missing, shared_file
from support.secured_broker import SecuredBroker

# Set on import: before NumPy loads, and for every process that a test starts.
for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[name] = "1"
for name in list(os.environ):
    if name.upper().startswith("ASKWISE_") and name != "ASKWISE_TEST_BROKER":
        del os.environ[name]
# Under nohup or in a shell's background, the commands that tests stop would ignore these signals.
for number in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)  # unlike ignoring, a handler is not inherited
# Every process that a test starts would otherwise compile askwise again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# CliRunner would build all the commands anew for each call, which takes longer than most calls.
typer.testing._get_command = cache(typer.main.get_command)

MARKER_OF_FIXTURE = {
    "kafka_broker": "broker",
    "own_broker": "broker",
    "three_brokers": "broker",
    "browser": "browser",
    "arff_folder": "download",
    "scene": "download",
    "real_model": "download",
    "library": "download",  # sentence-transformers, and its models
    "label_studio": "download",
    "libreoffice": "download",
    "promtool": "download",
    "services": "download",  # as docker-compose reads them
}
BROKER = pytest.StashKey[SharedBroker]()


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="Leave out the tests that are slow, or need a broker, a browser or a download.",
    )


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        config.stash[BROKER] = SharedBroker(config.workerinput["broker"])
    else:
        config.stash[BROKER] = SharedBroker(tempfile.mkdtemp(prefix="askwise-test-kafka-"))
        config.add_cleanup(config.stash[BROKER].remove)
    # Workers on Kafka list their snapshots' folders there.
    os.environ["XDG_STATE_HOME"] = str(config.stash[BROKER].folder)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["broker"] = str(node.config.stash[BROKER].folder)


def pytest_itemcollected(item):
    fixtures = set(item.fixturenames)
    if hasattr(item, "callspec") and item.callspec.params.get("broker") == "kafka":
        fixtures.add("kafka_broker")
    for fixture in fixtures & MARKER_OF_FIXTURE.keys():
        item.add_marker(MARKER_OF_FIXTURE[fixture])


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        markers = {"slow", *MARKER_OF_FIXTURE.values()}
        left_out = {item for item in items if any(map(item.get_closest_marker, markers))}
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all the libraries that the tests have imported


@pytest.fixture(scope="session")
def quick(pytestconfig):
    """Whether a test that repeats itself over many seeds should take fewer."""
    return pytestconfig.getoption("quick")


@pytest.fixture(scope="session")
def kafka_broker(pytestconfig):
    """The HOST:PORT of a real Kafka broker."""
    if address := os.environ.get("ASKWISE_TEST_BROKER"):
        return address
    if not LocalBroker.can_be_installed():
        missing(f"needs Kafka: {NEEDS}, or set ASKWISE_TEST_BROKER=HOST:PORT")
    return pytestconfig.stash[BROKER].address()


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
def arff_folder():
    return shared_file("data/arff")


@pytest.fixture(params=["embedded", "kafka"])
def broker(request, tmp_path):
    """What --broker takes, for each transport in turn."""
    if request.param == "kafka":
        return request.getfixturevalue("kafka_broker")
    return str(tmp_path / "askwise.db")


@pytest.fixture
def stream_name():
    return f"test-{uuid.uuid4().hex[:12]}"


# By module: Playwright keeps an event loop running in this thread, which would upset other tests.
@pytest.fixture(scope="module")
def browser():
    yield from chromium()


@pytest.fixture
def as_a_command(tmp_path, monkeypatch):
    """A command in this process takes over its signals and its logging."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    level = logging.getLogger("askwise").level
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    logging.getLogger("askwise").setLevel(level)
    for number, handler in handlers.items():
        signal.signal(number, handler)
