import threading
from concurrent.futures import ThreadPoolExecutor

from askwise.service.storage.journal import read_ledger
from support.emotions import LABELS, EmotionStream
from support.processes import wait_for
from support.public_topics import public_topics
from support.web import Annotator, insist


def annotate(annotator, truth, stop):
    while not stop.wait(0.2):
        for query in annotator.lease(50)["queries"]:
            assert annotator.answer(query["id"], truth[query["id"]]) == []


def test_goemotions_through_the_page(processes, tmp_path, kafka_broker, stream_name):
    stream = EmotionStream(processes, tmp_path, kafka_broker, stream_name)
    oracle = processes.askwise("oracle", "web", "--http", "127.0.0.1:0", *stream.flags)
    url, stop = oracle.wait_for_log(r"http://\S+")[0], threading.Event()
    with ThreadPoolExecutor() as pool:
        team = [pool.submit(annotate, Annotator(url, name), stream.truth, stop) for name in "ab"]
        try:
            print("model version and micro-F1:", stream.check())
        finally:
            stop.set()
            for member in team:
                member.result()
    with public_topics(kafka_broker, stream_name) as public:
        answered = [answer["id"] for answer in public.answers()]
        ledger = read_ledger(public.transport, public.topics)
    assert len(answered) == len(set(answered))

    wait_for(lambda: "curve" in insist(f"{url}/api/progress"), "the journal to be read")
    progress = insist(f"{url}/api/progress")
    learned, curve = list(ledger.examples.by_id), progress["curve"]
    assert {each["name"]: each["present"] for each in progress["labels"]} == {
        name: sum(name in stream.truth[id] for id in learned) for name in LABELS
    }
    assert curve[-1][1] == ledger.estimate.micro_f1 and curve[-1][0] <= len(learned)
    assert f"Answered {len(answered)} and skipped 0" in oracle.stop()
