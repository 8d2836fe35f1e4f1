"""A cascade on Kafka, with a language model that is slow and fails, and a worker that is killed."""

import pytest

from support import chat
from support.llm import MockLlm
from support.processes import wait_for
from support.stream import open_stream

COUNT, PART = 600, 60


@pytest.mark.slow
def test_each_instance_gets_a_result_and_no_call_is_paid_twice(
    processes, kafka_broker, stream_name, monkeypatch
):
    monkeypatch.setenv("ASKWISE_SESSION_TIMEOUT", "6s")
    texts, Y = chat.comments(COUNT)
    texts = [f"{text} n{number}" for number, text in enumerate(texts)]
    truth = {text: [chat.LABELS[row.argmax()]] for text, row in zip(texts, Y, strict=True)}
    place = ["--broker", kafka_broker, "--name", stream_name]
    serve = ["serve", *place, "--labels", ",".join(chat.LABELS), "--agreement", "0.9"]
    serve += ["--http", "off", "--word-vectors", "off"]

    def send(start):
        for n in range(start, start + PART, 5):
            part = [{"id": f"c{m}", "text": texts[m], "meta": {"n": m}} for m in range(n, n + 5)]
            stream.send(part)

    def results():
        found = sorted(stream.messages(stream.topics.results), key=lambda each: each["revision"])
        return {each["id"]: each for each in found}

    with (
        open_stream(kafka_broker, stream_name) as stream,
        MockLlm(truth.get, delay=0.1, fail_every=7) as mock,
    ):
        workers = [processes.askwise(*serve) for _ in range(2)]
        oracle = processes.askwise(
            *("oracle", "llm", *place, *mock.flags),
            *("--backoff", "10ms", "--retries", "10", "--concurrency", "16"),
        )
        for worker in workers:
            worker.wait_for_log(r"took over partitions \[\d, \d\]")
        for start in range(0, COUNT // 2, PART):
            send(start)
            wait_for(lambda: len(results()) >= start, "the results so far")  # noqa: B023
        # The owner of partition 0 has the most to lose: it publishes the answers' results.
        workers.sort(
            key=lambda each: not each.log.rpartition("over partitions [")[2].startswith("0")
        )
        send(COUNT // 2)
        wait_for(lambda: stream.status()["pending"], "a query that is under way")
        workers[0].kill()
        for start in range(COUNT // 2 + PART, COUNT, PART):
            send(start)
        wait_for(lambda: len(results()) == COUNT and not stream.status()["pending"], "all results")
        oracle.stop()
        workers[1].stop()
        final, asked = results(), {query["id"] for query in stream.queries()}

    assert {id_: each["meta"]["n"] for id_, each in final.items()} == {
        f"c{n}": n for n in range(COUNT)
    }
    for id_ in asked:
        labels = truth[texts[int(id_[1:])]]
        assert (final[id_]["source"], final[id_]["labels"]) == ("oracle", labels)
    assert {each["source"] for id_, each in final.items() if id_ not in asked} == {"model"}
    assert mock.served == {texts[int(id_[1:])]: 1 for id_ in asked}
    assert mock.calls.total() > mock.served.total()
