"""`askwise oracle label-studio` against the real Label Studio, which is started once."""

import logging
import os
from contextlib import ExitStack
from datetime import timedelta
from itertools import compress

import numpy as np
import pytest
from pydantic import SecretStr

from askwise.evaluation.trial import tickets
from askwise.service.errors import InputError
from askwise.service.oracles.label_studio.api import Api, Away, Refusal
from askwise.service.oracles.label_studio.oracle import LabelStudioOracle
from askwise.service.transports.base import BrokerUnavailable
from support.broker import free_ports
from support.label_studio import OWNER, PASSWORD, TOKEN, Studio, result, running_server
from support.operating import refusal_of
from support.processes import Processes, wait_for
from support.public_topics import public_topics
from support.schema_registry import TICKET, schema_registry
from support.stream import open_stream
from support.tasks import micro_f1

ANN = "ann@example.com"

pytestmark = pytest.mark.timeout(600)  # the first test may have to install the server


@pytest.fixture(scope="module")
def label_studio(tmp_path_factory):
    if url := os.environ.get("LABEL_STUDIO_TEST_URL"):
        yield Studio(url)
    else:
        with running_server(tmp_path_factory.mktemp("label-studio")) as url:
            yield Studio(url)


class Desk:
    """The oracle between one stream and its project."""

    def __init__(self, studio, public, stack):
        self.studio, self.public, self._stack = studio, public, stack
        self.title = public.topics.queries
        self.oracle, self._seen = None, 0

    def start(self, token=TOKEN, project=None):
        if self.oracle:
            self.oracle.close()
        self.api = Api(self.studio.url, SecretStr(token))
        oracle = LabelStudioOracle(self.public.transport, self.public.topics, self.api, project, 0)
        self.oracle = self._stack.enter_context(oracle)
        self.sync()

    def sync(self):
        """On the embedded log, one poll joins the group and the next brings every query."""
        self.oracle.step(0.05)
        self.oracle.step(0.05)
        self.oracle.step(0)

    def tasks(self):
        return self.studio.tasks(self.title)

    def task_ids(self):
        return {task["data"]["id"]: task["id"] for task in self.tasks()}

    def said(self):
        """The answers since the last look, with None for a skip."""
        self.sync()
        answers = self.public.answers()
        new, self._seen = answers[self._seen :], len(answers)
        return sorted(((a["id"], a["annotator"], a.get("labels")) for a in new), key=str)


@pytest.fixture
def desk(label_studio, tmp_path, stream_name):
    with public_topics(tmp_path / "askwise.db", stream_name) as public, ExitStack() as stack:
        yield Desk(label_studio, public, stack)


@pytest.fixture
def stream(tmp_path, stream_name):
    with open_stream(str(tmp_path / "askwise.db"), stream_name) as stream:
        yield stream


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as processes:
        yield processes


def test_tasks_have_suggestions_unless_they_are_audits(desk):
    desk.public.ask("chosen", reason="strategy", suggested=["bug"])
    desk.public.ask("audit", suggested=["bug"])
    desk.start()
    shown = {t["data"]["id"]: [p["result"] for p in t["predictions"]] for t in desk.tasks()}
    assert shown == {"chosen": [result(["bug"])], "audit": []}
    assert desk.said() == []


def test_annotations_edits_and_deletions_come_back_once(desk):
    desk.public.ask("a", "none", "skip")
    desk.start()
    studio, task = desk.studio, desk.task_ids()
    own = studio.annotate(task["a"], ["bug"])
    anns = studio.annotate(task["a"], ["bug", "billing"], by=ANN)
    studio.annotate(task["none"], [])
    studio.annotate(task["skip"], None, by=ANN)
    assert desk.said() == [
        ("a", ANN, ["bug", "billing"]),
        ("a", OWNER, ["bug"]),
        ("none", OWNER, []),
        ("skip", ANN, None),
    ]
    assert desk.oracle.is_idle()

    studio.call("PATCH", own, {"result": result(["billing"])})
    assert desk.said() == [("a", OWNER, ["billing"])]
    studio.call("DELETE", anns)
    assert desk.said() == [("a", ANN, None)]

    studio.call("DELETE", own)  # while the oracle is stopped
    studio.call("DELETE", f"tasks/{task['none']}/")  # tidying up takes no answer back
    desk.start()
    assert desk.said() == [("a", OWNER, None)]
    studio.annotate(task["a"], ["bug"])
    assert desk.said() == [("a", OWNER, ["bug"])]
    assert desk.task_ids().keys() == {"a", "skip"}


def test_changes_to_old_tasks_are_seen_between_sweeps(desk, monkeypatch):
    monkeypatch.setattr("askwise.service.oracles.label_studio.project._OVERLAP", timedelta(0))
    monkeypatch.setattr("askwise.service.oracles.label_studio.project._POLLS_A_SWEEP", 10**6)
    desk.public.ask("a")
    desk.start()

    def after_a_while():
        desk.sync()
        then = desk.api.clock
        wait_for(lambda: desk.sync() or desk.api.clock > then, "the server's clock")
        desk.sync()

    after_a_while()
    path = desk.studio.annotate(desk.task_ids()["a"], ["bug"])
    assert desk.said() == [("a", OWNER, ["bug"])]
    after_a_while()
    desk.studio.call("PATCH", path, {"result": []})
    assert desk.said() == [("a", OWNER, [])]
    after_a_while()
    desk.studio.call("DELETE", path)
    assert desk.said() == [("a", OWNER, None)]


def test_no_replay_restart_or_lost_response_makes_a_second_task(desk, monkeypatch):
    monkeypatch.setattr("askwise.service.oracles.label_studio.project._PAGE", 2)
    desk.public.ask(*"abcde")
    desk.start()
    desk.public.ask(*"abc")
    desk.sync()
    desk.start()
    call, imports = desk.api.call, []

    def losing(method, path, *body, **query):
        response = call(method, path, *body, **query)
        if path.endswith("import"):
            imports.append(response)
            raise Away("the response was lost")
        return response

    monkeypatch.setattr(desk.api, "call", losing)
    desk.public.ask("f")
    desk.sync()
    assert (desk.oracle.tasks_made, len(imports)) == (0, 1)
    assert sorted(task["data"]["id"] for task in desk.tasks()) == list("abcdef")


def test_an_outage_on_either_side_loses_nothing(desk, monkeypatch, caplog):
    desk.public.ask("a")
    desk.start()
    desk.studio.annotate(desk.task_ids()["a"], ["bug"])
    desk.public.ask("b")
    with monkeypatch.context() as patch:
        patch.setattr(desk.api, "url", f"http://127.0.0.1:{free_ports(1)[0]}")
        assert desk.said() == []
    assert caplog.text.count("cannot be reached") == 1

    def away(records):
        raise BrokerUnavailable("the broker is away")

    with monkeypatch.context() as patch, pytest.raises(BrokerUnavailable):
        patch.setattr(desk.public.transport, "publish", away)
        desk.sync()
    desk.start()
    assert desk.said() == [("a", OWNER, ["bug"])]
    assert desk.task_ids().keys() == {"a", "b"}


def test_an_open_query_whose_task_was_deleted_gets_another(desk):
    desk.public.ask("a")
    desk.start()
    desk.studio.call("DELETE", f"tasks/{desk.task_ids()['a']}/")
    desk.start()
    assert desk.task_ids().keys() == {"a"}


def test_a_personal_token_is_refreshed_and_never_logged(desk, caplog):
    caplog.set_level(logging.DEBUG)
    token = desk.studio.call("POST", "token/")["token"]
    desk.public.ask("a")
    desk.start(token)
    access = desk.api._access.get_secret_value()
    desk.api._access = SecretStr(access[:-8])  # refused just as an expired one is
    desk.studio.annotate(desk.task_ids()["a"], ["bug"])
    assert desk.said() == [("a", OWNER, ["bug"])]
    desk.studio.call("POST", "token/blacklist/", {"refresh": token})
    with pytest.raises(Refusal, match="refused the token") as refused:
        desk.start(token)
    assert not any(secret in caplog.text + str(refused.value) for secret in (token, access))


def test_a_wrong_token_ends_the_command_with_its_cause(label_studio, processes, monkeypatch):
    monkeypatch.setenv("ASKWISE_LABEL_STUDIO__TOKEN", "not-the-token")
    oracle = processes.askwise("oracle", "label-studio", "--url", label_studio.url)
    assert "refused the token" in refusal_of(oracle)
    assert "not-the-token" not in oracle.log


def test_each_task_offers_the_labels_of_its_query(desk):
    desk.public.ask("before")
    desk.start()
    desk.studio.annotate(desk.task_ids()["before"], ["billing"])
    desk.public.ask("after", label_set=["bug", "money"], reason="strategy", suggested=["money"])
    assert desk.said() == [("before", OWNER, ["billing"])]
    assert desk.tasks()[1]["data"]["choices"] == [{"value": "bug"}, {"value": "money"}]
    desk.studio.annotate(desk.task_ids()["after"], ["money"])
    assert desk.said() == [("after", OWNER, ["money"])]


def test_a_teams_own_project_gains_the_labels_that_it_lacks(desk):
    config = """<View><!-- ours --><Text name="t" value="$body"/>
    <Choices name="c" toName="t" choice="multiple"><Choice value="bug"/><Choice value="old"/>
    </Choices></View>"""
    studio, odd = desk.studio, 'R&D "<b>" $5'
    id_ = studio.call("POST", "projects/", {"title": desk.title, "label_config": config})["id"]
    studio.call("POST", f"projects/{id_}/import", [{"body": "Theirs", "id": "theirs"}])
    desk.public.ask("a", label_set=["bug", odd], reason="strategy", suggested=[odd])
    desk.public.ask("b", label_set=["bug", odd])
    desk.start(project=str(id_))
    assert "<!-- ours -->" in studio.project(desk.title)["label_config"]
    task, place = desk.task_ids(), {"from_name": "c", "to_name": "t"}
    (prediction,) = [each for one in desk.tasks() for each in one["predictions"]]
    assert prediction["result"] == result([odd], **place)
    studio.annotate(task["theirs"], ["bug"], **place)
    studio.annotate(task["a"], [odd], **place)
    studio.annotate(task["b"], ["bug", "old"], **place)
    assert desk.said() == [("a", OWNER, [odd]), ("b", OWNER, {"bug": True})]


def test_a_project_for_one_label_a_task_is_refused(desk):
    config = """<View><Text name="t" value="$text"/>
    <Choices name="c" toName="t"><Choice value="bug"/></Choices></View>"""
    desk.studio.call("POST", "projects/", {"title": desk.title, "label_config": config})
    desk.public.ask("a")
    with pytest.raises(InputError, match='choice="multiple"'):
        desk.start()


ONE_OF_TWO = {
    "label_set": ["bug", "billing"],
    "rules": [{"kind": "exactly_one", "labels": ["bug", "billing"]}],
}


def test_a_teams_project_for_one_label_takes_a_single_label_stream(desk):
    config = """<View><Text name="text" value="$text"/>
    <Choices name="labels" toName="text"><Choice value="bug"/></Choices></View>"""
    desk.studio.call("POST", "projects/", {"title": desk.title, "label_config": config})
    desk.public.ask("a", **ONE_OF_TWO)
    desk.start()
    desk.studio.annotate(desk.task_ids()["a"], ["billing"])
    assert desk.said() == [("a", OWNER, ["billing"])]


def test_the_own_project_follows_whether_there_is_a_single_label(desk):
    desk.public.ask("a")
    desk.start()
    desk.studio.annotate(desk.task_ids()["a"], ["bug"])
    desk.public.ask("b", **ONE_OF_TWO)
    assert desk.said() == [("a", OWNER, ["bug"])]
    assert 'choice="single-radio"' in desk.studio.project(desk.title)["label_config"]
    assert desk.tasks()[1]["data"]["note"] == "Choose the one label that fits best."
    desk.studio.annotate(desk.task_ids()["b"], ["billing"])
    desk.public.ask("c")
    assert desk.said() == [("b", OWNER, ["billing"])]
    assert 'choice="multiple"' in desk.studio.project(desk.title)["label_config"]


def test_a_second_opinion_waits_for_another_annotator(desk):
    desk.public.ask("a")
    desk.start()
    desk.studio.annotate(desk.task_ids()["a"], ["bug"])
    desk.public.ask("a", round=2, reason="second-opinion", not_for=[OWNER])
    assert desk.said() == [("a", OWNER, ["bug"])]
    second = desk.tasks()[1]
    assert OWNER in second["data"]["note"]
    desk.studio.annotate(second["id"], ["bug"])
    assert desk.said() == []
    assert not desk.tasks()[1]["is_labeled"]
    desk.studio.annotate(second["id"], ["billing"], by=ANN)
    assert desk.said() == [("a", ANN, ["billing"])]
    assert desk.public.answers()[-1]["round"] == 2


def test_deleting_a_review_leaves_the_same_annotators_first_answer(desk):
    desk.public.ask("a")
    desk.public.ask("a", round=2, reason="review")
    desk.start()
    first, review = (task["id"] for task in desk.tasks())
    desk.studio.annotate(first, ["bug"])
    path = desk.studio.annotate(review, ["billing"])
    desk.sync()
    desk.studio.call("DELETE", path)
    desk.sync()
    said = [answer.get("labels") for answer in desk.public.answers()]
    assert said == [["bug"], ["billing"], None, ["bug"]]


def test_an_expired_query_is_still_answered(desk):
    desk.public.ask("a", expires_at="2026-01-02T00:00:00Z")
    desk.start()
    desk.studio.annotate(desk.task_ids()["a"], ["bug"])
    assert desk.said() == [("a", OWNER, ["bug"])]


def test_a_new_stream_of_the_same_name_takes_no_earlier_annotation(desk, tmp_path, stream_name):
    desk.public.ask("a")
    desk.start()
    desk.studio.annotate(desk.task_ids()["a"], ["bug"])
    with public_topics(tmp_path / "new.db", stream_name) as public, ExitStack() as stack:
        new = Desk(desk.studio, public, stack)
        new.start()
        public.ask("a", asked_at="2026-02-01T00:00:00Z")
        assert new.said() == []
        desk.studio.annotate(new.task_ids()["a"], ["billing"])
        assert new.said() == [("a", OWNER, ["billing"])]


def test_a_deletion_unlearns_and_an_erasure_removes_the_task(desk, stream, processes, stream_name):
    worker = stream.worker(budget="100%", second_opinions=1)
    stream.send(*({"id": id_, "text": f"Ticket {id_}"} for id_ in "abc"))
    stream.drain(worker)
    desk.start()
    paths = [desk.studio.annotate(desk.task_ids()[id_], ["bug"]) for id_ in "ab"]
    desk.sync()
    stream.drain(worker)
    assert processes.status("--name", stream_name)["answered"] == 2
    stream.send(*({"id": id_, "text": f"Ticket {id_}"} for id_ in "de"))  # to pay for those
    stream.drain(worker)
    assert ("a", 2) in {(query["id"], query.get("round")) for query in stream.queries()}
    desk.studio.call("DELETE", paths[0])
    desk.sync()
    stream.drain(worker)
    assert processes.status("--name", stream_name)["answered"] == 1
    processes.askwise("erase", "b", "c", "--yes", "--name", stream_name).finish()
    desk.sync()
    assert desk.task_ids().keys() == {"a"}
    assert stream.dead_letters() == []


def test_the_page_shows_text_as_text_and_submits_what_is_ticked(desk, browser, tmp_path):
    text = 'I was <b>charged</b> $note twice <img src=x onerror="window.ran=1">\nPlease help.'
    labels = ["billing", "$text", "<i>R&D</i>", "over $5"]
    instance = {"text": text, "meta": {"from": "<u>shop</u>", "plan": "pro"}}
    about = {"billing": "<b>Money</b>"}
    fields = {"instance": instance, "label_set": labels, "label_descriptions": about}
    desk.public.ask("a", reason="strategy", suggested=["billing", "$text"], **fields)
    desk.public.ask("none")
    desk.start()
    url = desk.studio.url
    page = browser.new_page(viewport={"width": 1400, "height": 800})
    page.set_default_timeout(60_000)
    page.route(lambda to: not to.startswith(url), lambda route: route.abort())
    page.goto(f"{url}/user/login/")
    page.fill("#email", OWNER)
    page.fill("#password", PASSWORD)
    page.keyboard.press("Enter")
    page.wait_for_url(lambda to: "login" not in to, wait_until="commit")
    # A link to one task makes Label Studio draw its form twice, at times without the prediction.
    queue = f"{url}/projects/{desk.studio.project(desk.title)['id']}/data?labeling=1"
    page.goto(queue)
    page.locator(".lsf-main-view input:checked").nth(1).wait_for(state="attached")
    page.locator("label", has_text="<i>R&D</i>").click()
    page.screenshot(path=tmp_path / "task.png")
    shown = page.locator(".lsf-main-view").inner_text().replace("\N{WORD JOINER}", "")
    for each in [*text.splitlines(), *labels, "from: <u>shop</u>"]:
        assert each in shown
    assert page.evaluate("window.ran") is None
    page.get_by_role("button", name="submit").first.click()
    assert wait_for(desk.said, "the answer") == [("a", OWNER, labels[:3])]
    page.goto(queue)
    page.locator(".lsf-main-view label").first.wait_for()
    page.get_by_role("button", name="submit").first.click()
    assert wait_for(desk.said, "the answer") == [("none", OWNER, [])]
    page.close()


def test_avro_text_goes_through_label_studio_to_a_better_model(
    label_studio, processes, kafka_broker, stream_name, monkeypatch
):
    data, asked = tickets(), 40
    rows = np.random.default_rng(0).permutation(len(data))
    training, held_out = rows[:asked], rows[asked : asked + 200]
    place = ["--broker", kafka_broker, "--name", stream_name]
    monkeypatch.setenv("ASKWISE_LABEL_STUDIO__TOKEN", TOKEN)
    with schema_registry() as registry, open_stream(kafka_broker, stream_name) as stream:
        monkeypatch.setenv("ASKWISE_SCHEMA_REGISTRY", registry.url)
        budget = ["--budget", "100%", "--budget", asked]
        labels = ",".join(data.label_names)
        worker = processes.askwise("serve", "--labels", labels, *budget, "--http", "off", *place)
        flags = ["--url", label_studio.url]
        oracle = processes.askwise("oracle", "label-studio", *flags, *place)
        worker.wait_for_log("took over")
        serialize = registry.avro(TICKET)

        def send(prefix, rows):
            texts = {f"{prefix}{row}": data.instance(row)["text"] for row in rows}
            stream.send(*(serialize({"id": id_, "text": text}) for id_, text in texts.items()))
            return list(texts)

        def quality(prefix):
            ids = send(prefix, held_out)
            wait_for(lambda: {p["id"] for p in stream.predictions()} >= set(ids), "predictions")
            predicted = {p["id"]: p["labels"] for p in stream.predictions()}
            decisions = [[name in predicted[id_] for name in data.label_names] for id_ in ids]
            return micro_f1(np.array(decisions), data.Y[held_out])

        send("", training)
        wait_for(lambda: len(stream.queries()) >= asked, "the queries")
        before = quality("before-")
        title = stream.topics.queries
        wait_for(lambda: (label_studio.project(title) or {}).get("task_number") == asked, "tasks")
        for task in label_studio.tasks(title):
            row = int(task["data"]["id"])
            assert task["data"]["text"] == data.instance(row)["text"]
            label_studio.annotate(task["id"], list(compress(data.label_names, data.Y[row])))

        def has_learned():
            send("probe-", held_out[:1])
            records = stream.messages(stream.topics.predictions)
            return max(record["model_version"] for record in records) == asked

        wait_for(lambda: processes.status(*place)["answered"] == asked, "the answers")
        wait_for(has_learned, "the model")
        after = quality("after-")
        assert oracle.stop() == f"Made {asked} tasks; answered {asked} and skipped 0.\n"
        assert stream.dead_letters() == []
    print(f"micro-F1 rose from {before:.2f} to {after:.2f}")
    assert after > before + 0.3
    assert TOKEN not in oracle.log
