"""What can be checked of docker/ without starting anything."""

import json
import re
from collections import Counter
from itertools import product
from pathlib import Path

import pytest

from support.data import ROOT
from support.deploy import (
    DOCKER,
    compose_services,
    dashboard,
    dockerfile_stages,
    is_of_a_cascade,
    run,
    tool,
)

RULES = DOCKER / "prometheus/alerts.yml"
CASES = Path(__file__).with_name("alerts.yml")
ALERTS = re.findall(r"- alert: (\w+)", RULES.read_text())


@pytest.fixture(scope="module")
def services():
    return compose_services()


@pytest.fixture
def promtool():
    return tool("promtool")


def test_ports_bind_to_loopback_and_workers_can_be_scaled(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert not services["askwise"].keys() & {"ports", "container_name"}


def test_every_mounted_file_exists(services):
    volumes = [volume for service in services.values() for volume in service["volumes"]]
    sources = [Path(volume["source"]) for volume in volumes if volume["type"] == "bind"]
    assert sources and all(source.exists() for source in sources)


def test_clients_are_sent_to_addresses_that_kafka_advertises(services):
    kafka = services["kafka"]
    advertised = re.findall(r"://([^,]+)", kafka["environment"]["KAFKA_ADVERTISED_LISTENERS"])
    inside = {services[name]["environment"]["ASKWISE_BROKER"] for name in ("askwise", "oracle")}
    outside = {f"{port['host_ip']}:{port['published']}" for port in kafka["ports"]}
    assert inside | outside == set(advertised)


def test_the_worker_is_not_root_and_owns_the_folder_of_its_snapshots(services):
    final = dockerfile_stages()[-1]
    [user], [folder], [setup] = final["USER"], final["WORKDIR"], final["RUN"]
    assert int(user) > 0
    assert re.search(rf"useradd --uid {user} .* (\w+) +&& .* --owner \1 {folder}$", setup)
    [volume] = services["askwise"]["volumes"]
    assert volume["target"] == folder and not volume.get("read_only")


def test_panels_have_their_own_ids_and_places():
    panels, cells = dashboard()["panels"], Counter()
    assert len({panel["id"] for panel in panels}) == len(panels)
    for panel in panels:
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        assert x + width <= 24
        cells.update(product(range(x, x + width), range(y, y + height)))
        assert len({target["refId"] for target in panel["targets"]}) == len(panel["targets"])
    assert set(cells.values()) == {1}


def test_promtool_accepts_the_configuration_and_the_rules(promtool):
    run(promtool, "check", "config", DOCKER / "prometheus/prometheus.yml")
    assert f"{len(ALERTS)} rules found" in run(promtool, "check", "rules", RULES)


def test_alerts_fire_when_they_should(promtool):
    run(promtool, "test", "rules", CASES)


def test_the_panels_of_a_cascade_show_its_figures(promtool, tmp_path):
    series = {
        'agreement{job="a", bound="low"}': "0.9x15",
        'cascade_instances{job="a", fate="model", instance="1"}': "75x15",
        'cascade_instances{job="a", fate="model", instance="2"}': "75x15",
        'cascade_instances{job="a", fate="answered"}': "25x15",
        'queries_total{job="a"}': "0+60x15",
        'instances_total{job="a"}': "0+120x15",
    }
    shown = [('{bound="low"}', 0.9), ("{}", 0.25), ("{}", 0.5), ('{fate="model"}', 75)]
    panels = filter(is_of_a_cascade, dashboard()["panels"])
    queries = [each["expr"].replace("$job", "a") for panel in panels for each in panel["targets"]]
    test = {
        "interval": "1m",
        "input_series": [{"series": f"askwise_{k}", "values": v} for k, v in series.items()],
        "promql_expr_test": [
            {"expr": query, "eval_time": "15m", "exp_samples": [{"labels": labels, "value": value}]}
            for query, (labels, value) in zip(queries, shown, strict=True)
        ],
    }
    (tmp_path / "panels.yml").write_text(json.dumps({"tests": [test]}))
    run(promtool, "test", "rules", tmp_path / "panels.yml")


@pytest.mark.parametrize("alert", ALERTS)
def test_an_alert_has_a_firing_case_a_quiet_case_and_advice(alert):
    expected = re.findall(rf"alertname: {alert},?\s+exp_alerts:\s+(\[\]|-)", CASES.read_text())
    assert set(expected) == {"[]", "-"}
    assert f"| `{alert}` |" in (ROOT / "docs/reference/metrics.md").read_text()
