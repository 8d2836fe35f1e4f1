from contextlib import closing

from askwise.service.oracles.session import Session
from askwise.service.serialization.answers import answer_to
from askwise.service.serialization.queries import Key, key_of
from support.processes import wait_for
from support.public_topics import public_topics

A, B, C = Key("a"), Key("b"), Key("c")


def session_of(stream, name="slow", **options):
    return closing(Session(stream.transport, stream.topics, name, **options))


def committed(stream, session):
    positions = stream.transport.committed(session.group, stream.topics.queries)
    return sum(position.offset for position in positions.values())


def collect(session, count):
    queries = []
    wait_for(lambda: queries.extend(session.collect(0.05)) or len(queries) >= count, "queries")
    return [key_of(query) for query in queries]


def test_no_offset_is_committed_past_an_open_query(stream):
    stream.ask("a", "b", "c")
    with session_of(stream) as session:
        assert collect(session, 3) == [A, B, C]
        session.publish([answer_to(A, []), answer_to(C, [])])
        assert committed(stream, session) == 1
    with session_of(stream) as session:
        assert not session.is_idle()
        assert collect(session, 1) == [B]
        session.publish([answer_to(B, [])])
        assert committed(stream, session) == 3
        assert session.is_idle()


def test_each_round_is_answered_once_and_never_by_those_it_is_not_for(stream):
    stream.ask("a")
    stream.ask("a", "a", round=2, not_for=["other"])
    stream.ask("b", round=2, not_for=["slow"])
    with session_of(stream) as session:
        assert collect(session, 2) == [A, Key("a", 2)]
        session.publish([answer_to(A, []), answer_to(Key("a", 2), ["bug"])])
        assert session.is_idle()
    assert stream.answers() == [
        {"id": "a", "labels": [], "annotator": "slow"},
        {"id": "a", "labels": ["bug"], "annotator": "slow", "round": 2},
    ]
    for round in (1, 2, 3):
        stream.ask("a", round=round)
    with session_of(stream) as session:
        assert collect(session, 1) == [Key("a", 3)]


def test_a_shared_session_is_done_with_a_query_once_one_of_its_annotators_is(stream):
    stream.ask("a", "b", "c")
    with session_of(stream, "model") as other:
        other.publish([answer_to(key, []) for key in collect(other, 3)])
    with session_of(stream, "page", shared=True) as session:
        assert collect(session, 3) == [A, B, C]
        session.publish([answer_to(A, {"bug": True}, annotator="x", open=True)])
        session.publish([answer_to(B, [], annotator="x")])
        session.publish([answer_to(B, ["billing"], annotator="x")])
    assert [(a["annotator"], a["labels"]) for a in stream.answers()[3:]] == [
        ("x", {"bug": True}),
        ("x", []),
        ("x", ["billing"]),
    ]
    with session_of(stream, "page", shared=True) as session:
        assert collect(session, 2) == [A, C]
        assert session.said_by("x") == {A: {"bug": True}, B: ["billing"]}


def test_an_undone_answer_reopens_its_query_even_across_a_restart(broker, stream_name):
    with public_topics(broker, stream_name) as stream:
        stream.ask("a", "b")
        with session_of(stream, "page", shared=True) as session:
            session.publish([answer_to(key, [], annotator="x") for key in collect(session, 2)])
            assert committed(stream, session) == 2
            session.publish([answer_to(A, None, annotator="x", open=True)])
        with session_of(stream, "page", shared=True) as session:
            assert collect(session, 1) == [A]
            session.publish([answer_to(A, ["bug"], annotator="y")])
            assert session.is_idle()
        assert [a.get("labels") for a in stream.answers()] == [[], [], None, ["bug"]]
