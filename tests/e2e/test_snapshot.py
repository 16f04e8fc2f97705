"""Snapshots, in the cases that can be set up one by one."""

import json
import threading
from datetime import datetime

import pytest

from support import changes, parse_events, wait_until
from support.replica import Replica
from support.stream import TAKE_SNAPSHOT_TURN

SOURCES = pytest.mark.parametrize("plugin", ["walfan", "pgoutput"])
SNAPSHOT = ("--subscription", "s", "--snapshot", "--values", "text")
FILL = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT generate_series(1, {})"

KEYLESS = (
    "CREATE TABLE t (id int, v text); ALTER TABLE t REPLICA IDENTITY FULL;"
    "INSERT INTO t SELECT g / 2 FROM generate_series(1, 600) g"
)


def start(db, stream, sql, *init):
    db.sql(sql)
    stream.init(*init)
    return stream.start_relay()


def reads(events):
    return [event for event in events if event["op"] == "read"]


def snapshots(stream, name="s"):
    status = json.loads(stream.run("status", "--json").stdout)
    return next(s["snapshots"] for s in status["subscriptions"] if s["name"] == name)


def slow_snapshot(stream, rate=400):
    """Returns a tail that has the first rows of a snapshot which takes a while."""
    tail = stream.start_tail("--subscription", "s", "--values", "text")
    wait_until(lambda: stream.db.value("SELECT count(*) FROM walfan.subscriptions"), "the tail")
    stream.run("snapshot", "s", "--rate", str(rate))
    wait_until(lambda: reads(parse_events(tail.stdout)), "the first rows")
    return tail


def finish(stream, tail):
    assert tail.terminate() == 0
    return parse_events(tail.stdout) + stream.tail("--subscription", "s", "--values", "text")


@pytest.mark.every_version
@SOURCES
def test_rows_come_between_notices_and_to_that_subscription_alone(db, stream, plugin):
    start(db, stream, FILL.format(3000), "--plugin", plugin)
    stream.run("subscription", "create", "other")
    events = [event for event in stream.tail(*SNAPSHOT) if event["op"] != "schema"]
    assert [e["op"] for e in events] == ["snapshot_begin", *["read"] * 3000, "snapshot_end"]
    assert [e["new"]["id"] for e in reads(events)] == [str(i) for i in range(1, 3001)]
    assert len({e["pos"] for e in events}) == len(events)
    assert stream.tail("--subscription", "other") == []
    assert stream.tail(*SNAPSHOT) == []
    assert [(s["state"], s["rows"]) for s in snapshots(stream)] == [("done", 3000)]


KEYS = {
    "a int, b text, PRIMARY KEY (b, a)": "g % 7, 'b' || g / 7",
    'a text COLLATE "und-x-icu" PRIMARY KEY': "chr(65 + g % 2 * 32 + g % 26) || e'\\t''é\\\\' || g",
    "a text PRIMARY KEY": "chr(65 + g % 2 * 32 + g % 26) || g",
    "a uuid PRIMARY KEY": "md5(g::text)::uuid",
    "a mood_domain, b int, PRIMARY KEY (a, b)": "(enum_range(NULL::mood))[1 + g % 3], g",
    "a citext, b int, PRIMARY KEY (a, b)": "chr(65 + g % 2 * 32 + g % 26), g",
    "a timestamptz, b date, c bool, PRIMARY KEY (c, b, a)": (
        "'0005-01-01'::timestamptz - g * interval '9 days 1.5 s', '1970-01-09'::date - g % 20,"
        " g % 2 = 0"
    ),
    "a bytea, b float8, c numeric, PRIMARY KEY (a, b, c)": "int4send(g % 3), g % 11 / 7.0, g / 3.0",
    "a char(5), b int[], PRIMARY KEY (a, b)": "g % 9, ARRAY[g % 5, g]",
}


def test_any_key_works(make_db, make_stream):
    db = make_db(options="LOCALE_PROVIDER icu ICU_LOCALE 'en'")
    stream = make_stream(db)
    db.sql(
        "CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy');"
        "CREATE DOMAIN mood_domain AS mood;"
        "CREATE TABLE by_index (a text NOT NULL, b int NOT NULL);"
        "CREATE UNIQUE INDEX i ON by_index (b DESC, a text_pattern_ops);"
        "ALTER TABLE by_index REPLICA IDENTITY USING INDEX i;"
        "INSERT INTO by_index SELECT md5(g::text), g % 4 FROM generate_series(1, 700) g"
    )
    for number, (columns, values) in enumerate(KEYS.items()):
        db.sql(f"CREATE TABLE t{number} ({columns})")
        db.sql(f"INSERT INTO t{number} SELECT {values} FROM generate_series(1, 700) g")
    stream.init()
    stream.start_relay()
    events = stream.tail(*SNAPSHOT)
    assert {e["op"] for e in changes(events)} == {"read"}
    assert len(reads(events)) == 700 * (len(KEYS) + 1)
    Replica(events).assert_equals(db, "by_index", *(f"t{n}" for n in range(len(KEYS))))


@SOURCES
@pytest.mark.parametrize("values", ["natural", "text"])
def test_a_value_is_the_same_as_from_the_stream(make_db, make_stream, plugin, values):
    db = make_db(options="ENCODING 'LATIN1'")
    db.sql(f"ALTER DATABASE {db.name} SET DateStyle = 'SQL, DMY'")
    db.sql(f"ALTER DATABASE {db.name} SET bytea_output = escape")
    stream = make_stream(db)
    start(
        db,
        stream,
        "CREATE TABLE t (id int PRIMARY KEY, a interval, b int4range, c money, d text, e bytea,"
        " f timestamptz, g float8, h jsonb, i text[], j numeric, k regclass, big text,"
        " twice int GENERATED ALWAYS AS (id * 2) STORED)",
        "--plugin",
        plugin,
    )
    db.sql(
        r"""INSERT INTO t VALUES
        (1, '1 mon -1 day', 'empty', '-92233720368547758.08', e'café\t\\N\n', '\x00ff',
         '0044-03-15 12:00+00 BC', '-0', '{"a": "\\"}', '[0:1]={x,NULL}', 'NaN', 't', '\N'),
        (2, NULL, '(,)', 0, '', '', '2026-01-01 10:00:00.5+02', 0.1::float8 + 0.2, 'null', '{}',
         1.500, NULL, repeat('é', 1500000))"""
    )
    events = stream.tail("--subscription", "s", "--snapshot", "--values", values)
    inserts = [e["new"] for e in events if e["op"] == "insert"]
    assert len(inserts) == 2
    assert [e["new"] for e in reads(events)] == inserts
    assert [e["op"] for e in events].count("schema") == 1


@SOURCES
def test_column_lists_row_filters_and_roots_apply(db, stream, plugin):
    start(
        db,
        stream,
        "CREATE TABLE p (id int PRIMARY KEY, shown text, secret text) PARTITION BY RANGE (id);"
        "CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (100);"
        "CREATE TABLE p2 (secret text, shown text, id int PRIMARY KEY);"
        "ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (100) TO (999);"
        "INSERT INTO p SELECT g, 's' || g, 'x' FROM generate_series(1, 300) g;"
        "CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);"
        "CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent); INSERT INTO child VALUES (2);"
        "CREATE PUBLICATION mine FOR TABLE p (id, shown) WHERE (id % 2 = 0), parent"
        " WITH (publish_via_partition_root)",
        *("--publication", "mine", "--plugin", plugin),
    )
    assert [(e["table"], e["new"]) for e in reads(stream.tail(*SNAPSHOT))] == [
        ("child", {"id": "2"}),
        *[("p", {"id": str(i), "shown": f"s{i}"}) for i in range(2, 301, 2)],
        ("parent", {"id": "1"}),
    ]


def test_a_table_just_added_and_some_of_its_rows(db, stream):
    start(db, stream, FILL.format(5))
    stream.run("subscription", "create", "s")
    db.sql('CREATE TABLE "New; --" (id int PRIMARY KEY)')
    db.sql('INSERT INTO "New; --" SELECT generate_series(1, 500)')
    missing = stream.run("snapshot", "s", "--tables", '"New; --"', expect=1)
    assert "walfan tables add" in missing.stderr
    stream.run("tables", "add", '"New; --"')
    stream.run("snapshot", "s", "--tables", '"New; --"', "--where", "id % 5 = 0 -- a fifth")
    events = stream.tail("--subscription", "s")
    assert [e["new"]["id"] for e in changes(events)] == list(range(5, 501, 5))

    for condition in ["nope = 1", "true) OR (true", "true; DROP TABLE t"]:
        refused = stream.run("snapshot", "s", "--tables", "t", "--where", condition, expect=2)
        assert "invalid condition" in refused.stderr
    stream.run("snapshot", "s", "--tables", "t", "--where", "1 / (id - 3) = 0")
    assert stream.tail("--subscription", "s")[-1]["cancelled"]
    assert (snapshots(stream)[-1]["state"], snapshots(stream)[-1]["detail"]) == (
        "failed",
        "division by zero",
    )


def test_referenced_tables_come_first(db, stream):
    start(
        db,
        stream,
        "CREATE TABLE c (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY REFERENCES c);"
        "CREATE TABLE a (id int PRIMARY KEY REFERENCES b)",
    )
    events = stream.tail(*SNAPSHOT)
    assert [e["table"] for e in events if e["op"] == "snapshot_end"] == ["c", "b", "a"]


def test_row_level_security_is_an_error_and_not_a_short_snapshot(db, stream):
    role = f"reader_{db.name}"
    db.sql(FILL.format(10))
    stream.init()
    db.sql(
        f"CREATE ROLE {role} LOGIN REPLICATION; GRANT USAGE ON SCHEMA walfan TO {role};"
        f"GRANT ALL ON ALL TABLES IN SCHEMA walfan, public TO {role}"
    )
    stream.start_relay("--dsn", db.dsn_with(user=role))
    stream.run("subscription", "create", "s", "--snapshot")
    db.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id < 3)")
    for name in ("s", "new"):
        result = stream.run(
            "tail", "--subscription", name, "--snapshot", "--until", "now", expect=1
        )
        assert "row-level security" in result.stderr
        assert "BYPASSRLS" in result.stderr
        assert result.stdout == ""
    db.sql(f"ALTER ROLE {role} BYPASSRLS")
    assert len(reads(stream.tail(*SNAPSHOT))) == 10


@pytest.mark.parametrize("victim", ["relay", "tail"])
def test_it_goes_on_from_the_last_acknowledged_chunk(db, stream, victim):
    relay = start(db, stream, FILL.format(2000))
    tail = slow_snapshot(stream, rate=1000)
    saved = wait_until(
        lambda: db.value("SELECT row_count FROM walfan.snapshots WHERE row_count >= 500"), "rows"
    )
    if victim == "relay":
        relay.kill()
    tail.kill()
    if victim == "relay":
        stream.start_relay()
    rest = stream.tail("--subscription", "s", "--values", "text")
    assert "snapshot_begin" not in [e["op"] for e in rest]
    assert int(reads(rest)[0]["new"]["id"]) > saved
    Replica(parse_events(tail.stdout) + rest).assert_equals(db, "t")


@SOURCES
@pytest.mark.parametrize(
    "ddl",
    [
        "TRUNCATE t; INSERT INTO t VALUES (1), (5000)",
        "ALTER TABLE t ADD COLUMN c int DEFAULT 7; UPDATE t SET c = 8 WHERE id IN (1, 600)",
        "ALTER TABLE t DROP COLUMN v",
        "ALTER TABLE t ALTER id TYPE bigint USING -id",
        "ALTER TABLE t ALTER v TYPE text USING id::text",
    ],
)
def test_ddl_in_the_middle(db, stream, plugin, ddl):
    start(db, stream, FILL.format(600), "--plugin", plugin)
    tail = slow_snapshot(stream, rate=1000)
    db.sql(ddl)
    Replica(finish(stream, tail)).assert_equals(db, "t")


@SOURCES
@pytest.mark.parametrize(
    "ddl",
    [
        "TRUNCATE t; INSERT INTO t VALUES (1), (1)",
        "ALTER TABLE t ADD COLUMN c int DEFAULT 7; UPDATE t SET c = 8 WHERE id = 1",
        "ALTER TABLE t ALTER id TYPE bigint USING -id",
        "DELETE FROM t WHERE id > 0; ALTER TABLE t ADD PRIMARY KEY (id)",
    ],
)
def test_ddl_between_the_notice_and_the_read_of_a_keyless_table(db, stream, plugin, ddl):
    start(db, stream, KEYLESS, "--plugin", plugin)
    with db.connect() as turn:
        turn.execute(TAKE_SNAPSHOT_TURN)
        tail = stream.start_tail(*SNAPSHOT)
        tail.wait_for_output("snapshot_begin")
        db.sql(ddl)
    Replica(finish(stream, tail)).assert_equals(db, "t")


@SOURCES
def test_a_truncate_during_the_read_of_a_keyless_table(db, stream, plugin):
    start(db, stream, KEYLESS, "--plugin", plugin)
    tail = slow_snapshot(stream, rate=1000)
    db.sql("TRUNCATE t; INSERT INTO t VALUES (1), (1)")
    tail.wait_for_output("snapshot_end")
    Replica(finish(stream, tail)).assert_equals(db, "t")


def test_a_row_that_moves_behind_the_scan_keeps_its_large_value(db, stream):
    start(
        db,
        stream,
        FILL.format(600) + "; ALTER TABLE t ALTER v SET STORAGE EXTERNAL;"
        "UPDATE t SET v = repeat('v', 9000) WHERE id = 600",
    )
    tail = slow_snapshot(stream)
    tail.pause()
    db.sql("UPDATE t SET id = 0 WHERE id = 600")
    tail.resume()
    events = finish(stream, tail)
    assert [e["unchanged"] for e in events if e["op"] == "update"] == [["v"]]
    Replica(events).assert_equals(db, "t")


def test_it_can_be_cancelled_and_a_dropped_table_ends_it(db, stream):
    start(db, stream, FILL.format(100000))
    tail = slow_snapshot(stream)
    assert snapshots(stream)[0]["state"] == "running"
    stream.run("snapshot", "s", "--cancel")
    tail.wait_for_output('"snapshot_end".*"cancelled":true')
    stream.run("snapshot", "s", "--rate", "400")
    tail.wait_for_output("snapshot_begin", count=2)
    db.sql("DROP TABLE t")
    tail.wait_for_output('"snapshot_end".*"cancelled":true', count=2)
    assert [s["state"] for s in snapshots(stream)] == ["cancelled", "cancelled"]


def test_a_stalled_snapshot_reads_no_further_and_holds_nobody_up(db, stream):
    start(db, stream, FILL.format(40000) + "; UPDATE t SET v = repeat('x', 1000)")
    tail = slow_snapshot(stream, rate=200000)
    tail.pause()
    other = stream.tail("--subscription", "other", "--snapshot")
    assert len(reads(other)) == 40000
    assert snapshots(stream)[0]["rows"] < 20000
    ours = "FROM pg_stat_activity WHERE datname = current_database() AND backend_type ~ 'client'"
    assert db.value(f"SELECT count(*) {ours} AND application_name = 'walfan'") <= 2
    db.sql("SET lock_timeout = '10s'; LOCK TABLE t")
    tail.kill()


def test_no_chunk_is_read_sooner_than_the_rate_allows(db, stream):
    start(db, stream, FILL.format(600))
    stream.run("subscription", "create", "s")
    stream.run("snapshot", "s", "--rate", "1000")
    rows = reads(stream.tail("--subscription", "s"))
    assert len(rows) == 600
    times = [datetime.fromisoformat(row["time"].replace("Z", "+00:00")) for row in rows]
    # A row has the time of its chunk, which holds a tenth of a second's worth.
    for rows_before, time in enumerate(times):
        assert rows_before <= 1000 * ((time - times[0]).total_seconds() + 0.15)


@pytest.mark.parametrize("connections", [1, 3])
def test_subscriptions_share_the_set_number_of_connections(db, stream, connections):
    db.sql(FILL.format(3000))
    stream.init()
    stream.start_relay("--snapshot-connections", str(connections))
    names = ["a", "b", "c", "d"]
    tails = [stream.start_tail("--subscription", name, "--values", "text") for name in names]
    wait_until(lambda: db.value("SELECT count(*) = 4 FROM walfan.subscriptions"), "the tails")

    writer = db.connect(autocommit=False)
    writer.execute("LOCK TABLE t; UPDATE t SET id = -id, v = 'moved' WHERE id % 7 = 0")
    for name in names:
        stream.run("snapshot", name)
    waiting = "SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass AND NOT granted"
    wait_until(lambda: db.value(waiting) >= connections, "each connection to wait for the lock")
    writer.commit()

    for name, tail in zip(names, tails, strict=True):
        tail.wait_for_output("snapshot_end")
        assert tail.terminate() == 0
        rest = stream.tail("--subscription", name, "--values", "text")
        Replica(parse_events(tail.stdout) + rest).assert_equals(db, "t")
    ours = "FROM pg_stat_activity WHERE datname = current_database() AND backend_type ~ 'client'"
    # One more saves the state.
    assert db.value(f"SELECT count(*) {ours} AND application_name = 'walfan'") <= connections + 1


def test_streams_of_one_database_take_turns(db, stream):
    start(db, stream, FILL.format(10))
    turn = db.connect()
    turn.execute(TAKE_SNAPSHOT_TURN)
    tail = stream.start_tail(*SNAPSHOT, "--until", "now")
    tail.wait_for_output("snapshot_begin")
    wait_until(lambda: "another stream" in (snapshots(stream)[0]["detail"] or ""), "it to wait")
    turn.close()
    assert len(reads(parse_events(tail.result().stdout))) == 10


def test_a_keyless_row_that_the_read_saw_does_not_come_again_as_a_change(db, stream):
    start(db, stream, "CREATE TABLE t (id int); ALTER TABLE t REPLICA IDENTITY FULL")
    turn = db.connect()
    turn.execute(TAKE_SNAPSHOT_TURN)
    tail = stream.start_tail(*SNAPSHOT, "--until", "now")
    tail.wait_for_output("snapshot_begin")

    # The read takes its watermark and then waits for the lock, so this commits in between.
    writer = db.connect(autocommit=False)
    writer.execute("LOCK TABLE t; INSERT INTO t VALUES (1), (1)")
    turn.close()
    waiting = "SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass AND NOT granted"
    wait_until(lambda: db.value(waiting), "the read to wait")
    writer.commit()
    events = changes(parse_events(tail.result().stdout))
    assert [event["op"] for event in events] == ["truncate", "read", "read"]


def test_an_open_transaction_does_not_hold_it_up(db, stream):
    start(db, stream, FILL.format(10))
    writer = db.connect(autocommit=False)
    writer.execute("UPDATE t SET v = 'late' WHERE id = 5")
    events = stream.tail(*SNAPSHOT)
    writer.commit()
    Replica(events + stream.tail(*SNAPSHOT)).assert_equals(db, "t")


@pytest.mark.parametrize("when", ["before", "during"])
@pytest.mark.parametrize("identity", ["PRIMARY KEY", ""])
def test_a_commit_that_is_streamed_before_it_is_visible(make_cluster, make_stream, when, identity):
    """A commit that waits for a synchronous standby is in the WAL, and reads do not see it yet."""
    cluster = make_cluster({"synchronous_standby_names": "absent", "synchronous_commit": "local"})
    db = cluster.create_database()
    stream = make_stream(db)
    start(
        db,
        stream,
        f"CREATE TABLE t (id int {identity}, v text); ALTER TABLE t REPLICA IDENTITY FULL;"
        "INSERT INTO t SELECT generate_series(1, 600)",
    )
    tail = stream.start_tail("--subscription", "s", "--values", "text")
    turn = db.connect()
    turn.execute(TAKE_SNAPSHOT_TURN)
    wait_until(lambda: db.value("SELECT count(*) FROM walfan.subscriptions"), "the tail")
    if when == "during":
        stream.run("snapshot", "s")
        tail.wait_for_output("snapshot_begin")

    writer = db.connect(options="-c synchronous_commit=on")
    update = threading.Thread(target=writer.execute, args=["UPDATE t SET v = 'new' WHERE id = 5"])
    update.start()
    try:
        tail.wait_for_output('"op":"update"')
        assert db.value("SELECT v FROM t WHERE id = 5") is None
        if when == "before":
            stream.run("snapshot", "s")
        turn.close()

        def noticed():
            (snapshot,) = snapshots(stream)
            waits = snapshot["detail"] or ""
            return snapshot["state"] == "done" or "visible" in waits or "writing" in waits

        wait_until(noticed, "the snapshot to meet the commit")
    finally:
        db.sql("SELECT pg_cancel_backend(%s)", [writer.info.backend_pid])
        update.join()
    Replica(finish(stream, tail)).assert_equals(db, "t")
