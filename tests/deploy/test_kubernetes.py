"""The manifests against Kubernetes' own schemas, and their containers as processes."""

import json
import os
import shlex
import sys
from contextlib import ExitStack, suppress

import httpx2
import pytest
import yaml
from kubernetes_validate import ValidationError, validate

from askwise.service.settings import Topics, load_settings
from askwise.service.transports import Outgoing, connect
from support.broker import free_ports
from support.deploy import DOCKER, dockerfile_stages, running
from support.llm import MockLlm
from support.processes import fetch, wait_for
from support.public_topics import PublicTopics
from support.secured_broker import PASSWORD, USER

FILES = sorted((DOCKER / "kubernetes").iterdir())
OBJECTS = [each for file in FILES for each in yaml.safe_load_all(file.read_text())]
SETTINGS = {each["metadata"]["name"]: each["data"] for each in OBJECTS if "data" in each}
WORKLOADS = {each["metadata"]["name"]: each for each in OBJECTS if each["apiVersion"] == "apps/v1"}
IMAGE = dockerfile_stages()[-1]
TOKEN = "token-3f9a1c"


@pytest.mark.parametrize("version", ["1.32", "1.37"])
def test_the_manifests_fit_the_schemas(version):
    for each in OBJECTS:
        validate(each, version, strict=True)
    page = WORKLOADS["askwise-page"]
    with pytest.raises(ValidationError, match="replica"):
        validate(page | {"spec": page["spec"] | {"replica": 1}}, version, strict=True)


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_pod_is_limited_is_not_root_and_has_its_volumes(name):
    spec = WORKLOADS[name]["spec"]
    pod = spec["template"]["spec"]
    [container] = pod["containers"]
    assert spec["selector"]["matchLabels"] == spec["template"]["metadata"]["labels"]
    assert pod["securityContext"]["runAsNonRoot"]
    assert pod["securityContext"]["runAsUser"] == int(*IMAGE["USER"])
    assert container["resources"]["limits"].keys() == {"cpu", "memory"}
    claims = [each["metadata"] for each in spec.get("volumeClaimTemplates", [])]
    mounts = {each["name"]: each["mountPath"] for each in container["volumeMounts"]}
    assert mounts.keys() == {each["name"] for each in pod["volumes"] + claims}
    assert {*IMAGE["WORKDIR"], "/tmp"} <= set(mounts.values())


def test_each_service_reaches_one_workloads_port():
    pods = [each["spec"]["template"] for each in WORKLOADS.values()]
    for service in (each["spec"] for each in OBJECTS if each["kind"] == "Service"):
        [pod] = [each for each in pods if each["metadata"]["labels"] == service["selector"]]
        [port], [own] = service["ports"], pod["spec"]["containers"][0]["ports"]
        assert (port["targetPort"], port["port"]) == (own["name"], own["containerPort"])


class Pod:
    """What a kubelet would start, with its volumes under `root` and its port on loopback."""

    def __init__(self, name, root, secret, examples):
        pod = WORKLOADS[name]["spec"]["template"]["spec"]
        [self._container] = pod["containers"]
        [self._port], self.address = self._container["ports"], f"127.0.0.1:{free_ports(1)[0]}"
        [home], self._root, self._secret = IMAGE["WORKDIR"], root, secret
        self.folder = root / home[1:]
        self._moved = examples | {f"0.0.0.0:{self._port['containerPort']}": self.address}
        secrets = {each["name"] for each in pod["volumes"] if "secret" in each}
        for mount in self._container["volumeMounts"]:
            (folder := root / mount["mountPath"][1:]).mkdir(parents=True)
            for key, value in secret.items() if mount["name"] in secrets else ():
                (folder / key).write_text(value)
                self._moved[f"{mount['mountPath']}/{key}"] = str(folder / key)

    def command(self):
        assert json.loads(*IMAGE["ENTRYPOINT"]) == ["askwise"] and "command" not in self._container
        words = [self._moved.get(word, word) for word in self._container["args"]]
        assert self.address in words
        return [sys.executable, "-m", "askwise.cli", *words]

    def variables(self):
        found = dict(pair.split("=", 1) for line in IMAGE["ENV"] for pair in shlex.split(line))
        for source in self._container["envFrom"]:
            found |= SETTINGS[source["configMapRef"]["name"]]
        for each in self._container["env"]:
            value = each.get("value") or self._secret[each["valueFrom"]["secretKeyRef"]["key"]]
            found[each["name"]] = value
        found = {name: self._moved.get(value, value) for name, value in found.items()}
        assert "example.com" not in str(found)
        code = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
        return found | code | {"HOME": str(self.folder), "TMPDIR": str(self._root / "tmp")}

    def passes(self, probe):
        request = self._container[probe]["httpGet"]
        assert request["port"] == self._port["name"]
        with suppress(OSError):
            return fetch(f"http://{self.address}{request['path']}")[0] == 200

    def post(self, path, body, token=TOKEN):
        url, headers = f"http://{self.address}{path}", {"Authorization": f"Bearer {token}"}
        return httpx2.post(url, json=body, headers=headers, trust_env=False, timeout=30)


def test_the_containers_start_together_pass_their_probes_and_answer(
    own_broker, tmp_path, stream_name
):
    authority = (own_broker.folder / "ca.pem").read_text()
    secret = {"username": USER, "password": PASSWORD, "ca.pem": authority, "token": TOKEN}
    settings = load_settings(broker=own_broker.address, name=stream_name)
    with ExitStack() as stack:
        llm = stack.enter_context(MockLlm(lambda text: ["bug"], key=TOKEN))
        examples = {
            "kafka.example.com:9093": own_broker.listeners["BOTH"],
            "https://llm.example.com/v1": llm.url,
            "your-model": "mock",
            "tickets": stream_name,
        }
        pods = {name: Pod(name, tmp_path / name, secret, examples) for name in WORKLOADS}
        started = [
            stack.enter_context(running(name, pod.command(), pod.folder, pod.variables()))
            for name, pod in pods.items()
        ]

        def until(find, what):
            return wait_for(lambda: all(each.logged("") for each in started) and find(), what)

        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            until(lambda probe=probe: all(pod.passes(probe) for pod in pods.values()), probe)

        public = PublicTopics(stack.enter_context(connect(settings)), Topics.of(settings))
        rows = [{"id": f"t-{n}", "text": f"Order {n} crashes on page {n % 7}"} for n in range(1000)]
        batch = json.dumps({"instances": rows}).encode()
        public.transport.publish([Outgoing(public.topics.instances, batch)])
        worker, page, ann = pods["askwise-worker"], pods["askwise-page"], {"annotator": "ann"}
        [card] = until(lambda: page.post("/api/lease", ann).json()["queries"], "a query for Ann")
        answer = {"id": card["id"], "round": card["round"], "labels": ["billing"]}
        assert page.post("/api/answers", ann | {"answers": [answer]}).is_success
        until(lambda: {a["annotator"] for a in public.answers()} == {"llm", "ann"}, "both answers")
        until(lambda: worker.post("/predict", rows[0]).is_success, "a prediction")
        assert worker.post("/predict", rows[0], token="another").status_code == 401
        assert page.post("/api/lease", ann, token="another").status_code == 401

        for each in started:
            assert not each.logged(PASSWORD) and not each.logged(TOKEN)
            each.process.terminate()
        for each, workload in zip(started, WORKLOADS.values(), strict=True):
            grace = workload["spec"]["template"]["spec"]["terminationGracePeriodSeconds"]
            assert each.process.wait(grace) == 0
