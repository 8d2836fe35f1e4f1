"""The compose file's own commands, from the Dockerfile's install, on real Kafka and Prometheus."""

import json
import math
import re
import shutil
import uuid
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from support.broker import free_ports
from support.data import ROOT
from support.deploy import (
    DOCKER,
    Image,
    compose_services,
    dashboard,
    is_of_a_cascade,
    run,
    running,
    tool,
)
from support.processes import fetch, wait_for


def prometheus_command(folder, address, worker):
    """With the shipped files, but a fixed target in place of Docker's DNS, and a quicker pace."""
    config = shutil.copytree(DOCKER / "prometheus", folder / "prometheus") / "prometheus.yml"
    target = f"static_configs: [{{targets: ['{worker}']}}]"
    text, found = re.subn(r"dns_sd_configs: .*", target, config.read_text())
    assert found == 1
    config.write_text(re.sub(r"_interval: \w+", "_interval: 1s", text))
    return [tool("prometheus"), f"--config.file={config}", f"--web.listen-address={address}"]


@pytest.fixture(scope="module")
def stack(tmp_path_factory, kafka_broker):
    services = compose_services(DEMO_RATE="40", DEMO_DELAY="200ms")
    folder = tmp_path_factory.mktemp("stack")
    worker, prometheus = (f"127.0.0.1:{port}" for port in free_ports(2))
    watch = prometheus_command(folder, prometheus, worker)
    image = Image(tmp_path_factory.mktemp("image"))
    image.build()
    here = {
        "ASKWISE_BROKER": kafka_broker,
        "ASKWISE_HTTP": worker,
        "ASKWISE_NAME": f"test-{uuid.uuid4().hex[:12]}",
        "ASKWISE_AUDIT_SHARE": "0.5",  # for an estimate of quality within seconds
    }

    def launch(name):
        variables = image.variables(services[name]) | here
        command = image.command(services[name])
        return started.enter_context(running(name, command, folder, variables))

    def execute(*command):
        return run(*command, cwd=folder, env=image.variables(services["askwise"]) | here)

    with ExitStack() as started:
        server = started.enter_context(running("prometheus", watch, folder, {}))
        serving = launch("askwise")
        assert launch("data").process.wait() == 0
        others = [launch("oracle"), launch("producer")]
        wait_for(lambda: serving.logged("serving stream"), "the worker")
        wait_for(lambda: server.logged("ready to receive web requests"), "Prometheus")
        stack = SimpleNamespace(
            services=services, execute=execute, worker=worker, prometheus=prometheus
        )
        learning = (
            "rate(askwise_model_version[10s]) > 0 and askwise_audits_needed == 0"
            " and askwise_predictions_changed_ratio >= 0"
        )
        wait_for(
            lambda: all(each.logged("") for each in [serving, *others]) and values(stack, learning),
            "Prometheus to see the worker learn",
        )
        yield stack


def api(stack, path, **parameters):
    status, text = fetch(f"http://{stack.prometheus}/api/v1/{path}?{urlencode(parameters)}")
    assert status == 200, text
    return json.loads(text)["data"]


def values(stack, query):
    return [float(each["value"][1]) for each in api(stack, "query", query=query)["result"]]


def test_the_demo_asks_and_learns_without_a_dead_letter(stack):
    answered, asked, seen = (
        values(stack, f"sum(askwise_{name}_total)")[0]
        for name in ("answers", "queries", "instances")
    )
    assert 10 <= answered <= asked <= seen / 5
    assert values(stack, "sum(askwise_dead_letters_total)") == [0]


def test_the_health_check_passes(stack):
    _, *command = stack.services["askwise"]["healthcheck"]["test"]
    stack.execute(*(word.replace("127.0.0.1:8000", stack.worker) for word in command))


def test_every_query_of_the_dashboard_returns_numbers(stack):
    [variable] = dashboard()["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    [job] = api(stack, f"label/{label}/values", **{"match[]": metric})
    for panel in dashboard()["panels"]:
        if is_of_a_cascade(panel):  # this stream is none, so test_files.py has these
            continue
        for target in panel["targets"]:
            query = target["expr"].replace("$job", job).replace("$__rate_interval", "20s")
            series = api(stack, "query", query=query)["result"]
            assert series, query
            for each in series:
                assert math.isfinite(float(each["value"][1])), query
                in_legend = re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))
                assert each["metric"].keys() >= set(in_legend), query


def test_the_rules_are_evaluated_and_none_fires(stack):
    [group] = api(stack, "rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    assert values(stack, 'ALERTS{alertstate="firing"}') == []


def test_promtool_accepts_the_metrics(stack):
    run(tool("promtool"), "check", "metrics", input=fetch(f"http://{stack.worker}/metrics")[1])


def test_the_rules_and_the_dashboard_name_only_real_metrics(stack):
    text = (DOCKER / "prometheus/alerts.yml").read_text() + json.dumps(dashboard())
    # A gauge by annotator has no series while nobody is suspect, but the worker declares it.
    page = fetch(f"http://{stack.worker}/metrics")[1]
    gauges = re.findall(r"^# TYPE (askwise_\w+) gauge", page, re.MULTILINE)
    assert set(re.findall(r"askwise_\w+", text)) <= {*gauges, *api(stack, "label/__name__/values")}


def test_the_manual_lists_exactly_the_metrics(stack):
    page = fetch(f"http://{stack.worker}/metrics")[1]
    manual = (ROOT / "docs/reference/metrics.md").read_text().split("## The function oracle")[0]
    listed = re.findall(r"^\| `(askwise_\w+)", manual, re.MULTILINE)
    assert set(listed) == set(re.findall(r"^# TYPE (askwise_\w+)", page, re.MULTILINE))
