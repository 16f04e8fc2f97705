/* Batches as protobuf-c writes them, through the parser, the notices and the rounds of PUB. */
#include "client/parse.h"

#include "client/notices.h"
#include "client/round.h"
#include "format/event.h"
#include "format/pretty.h"
#include "support/unit.h"
#include "wire/message.h"

#define LSN 0x100

static const struct stream stream = {"abc", 1};

/* One update of a table (id, a) with one event in it. It points into itself. */
struct sample {
    Walfan__V1__Batch batch;
    Walfan__V1__Position previous;
    Walfan__V1__Position through;
    Walfan__V1__Table table;
    Walfan__V1__Type type;
    Walfan__V1__Column columns[2];
    Walfan__V1__Transaction transaction;
    Walfan__V1__Event event;
    Walfan__V1__Value values[4];
    void *pointers[9];
};

static void fill_table(struct sample *s)
{
    walfan__v1__table__init(&s->table);
    walfan__v1__type__init(&s->type);
    s->type.oid = 25;
    for (size_t i = 0; i < 2; i++) {
        walfan__v1__column__init(s->pointers[4 + i] = &s->columns[i]);
        s->columns[i].name = i ? "a" : "id";
        s->columns[i].number = (uint32_t)i + 1;
        s->columns[i].key = i == 0;
        s->columns[i].type = &s->type;
    }
    s->table.id = s->table.oid = 7;
    s->table.schema = "public";
    s->table.name = "t";
    s->table.n_columns = 2;
    s->table.columns = (void *)&s->pointers[4];
}

static void fill(struct sample *s, uint64_t ordinal)
{
    fill_table(s);
    for (size_t i = 0; i < 4; i++) {
        walfan__v1__value__init(s->pointers[i] = &s->values[i]);
        s->values[i].kind_case = WALFAN__V1__VALUE__KIND_INTEGER;
        s->values[i].integer = -(int64_t)i;
    }
    walfan__v1__event__init(s->pointers[6] = &s->event);
    s->event.ordinal = ordinal;
    s->event.op = WALFAN__V1__OP__OP_UPDATE;
    s->event.table = 7;
    s->event.n_new_row = s->event.n_old_row = 2;
    s->event.new_row = (void *)&s->pointers[0];
    s->event.old_row = (void *)&s->pointers[2];
    walfan__v1__transaction__init(s->pointers[7] = &s->transaction);
    s->transaction.commit_lsn = LSN;
    s->transaction.end_lsn = LSN + 8;
    s->transaction.n_events = 1;
    s->transaction.events = (void *)&s->pointers[6];
    walfan__v1__batch__init(&s->batch);
    s->pointers[8] = &s->table;
    s->batch.stream_id = "abc";
    s->batch.timeline = 1;
    s->batch.n_tables = s->batch.n_transactions = 1;
    s->batch.tables = (void *)&s->pointers[8];
    s->batch.transactions = (void *)&s->pointers[7];
    s->previous = position_to_wire(position_at(LSN));
    s->through = position_to_wire((walfan_position){LSN, ordinal});
}

static walfan_batch *decode(const struct sample *sample)
{
    struct buf bytes = {0};
    message_put(&bytes, &sample->batch.base);
    walfan_error error;
    walfan_batch *batch = walfan_batch_decode(bytes.data, bytes.size, &error);
    buf_free(&bytes);
    return batch;
}

static void an_event_is_encoded_as_protobuf_c_reads_it(void **state)
{
    (void)state;
    struct sample sample;
    fill(&sample, 3);
    sample.transaction.xid = 5;
    sample.transaction.commit_time = 6;
    sample.values[1].kind_case = WALFAN__V1__VALUE__KIND_ABSENT;
    sample.values[1].absent = WALFAN__V1__ABSENT__ABSENT_UNPRINTABLE;
    walfan_batch *batch = decode(&sample);
    const walfan_event *event = walfan_batch_event(batch, 0);
    assert_int_equal(event->flags,
                     WALFAN_LAST | WALFAN_KEY_CHANGED | WALFAN_HAS_NEW | WALFAN_HAS_OLD);

    struct buf text = {0};
    struct event_writer *writer = event_writer_new(VALUES_NATURAL);
    event_put_json(writer, &text, event);
    assert_non_null(strstr(buf_text(&text), "\"new\":{\"id\":0},\"unprintable\":[\"a\"]"));
    event_writer_free(writer);

    size_t size;
    void *encoded = walfan_event_encode(event, &size);
    text.size = 0;
    message_put(&text, &sample.batch.base);
    assert_int_equal(size, text.size);
    assert_memory_equal(encoded, text.data, size);
    free(encoded);
    buf_free(&text);
    walfan_batch_free(batch);
}

static walfan_batch *decode_and_free(void *encoded, const size_t *size)
{
    walfan_error error;
    walfan_batch *batch = walfan_batch_decode(encoded, *size, &error);
    free(encoded);
    return batch;
}

static void an_event_can_be_encoded_with_more_or_with_less(void **state)
{
    (void)state;
    struct sample sample;
    fill(&sample, 3);
    sample.values[1].kind_case = WALFAN__V1__VALUE__KIND_ABSENT;
    sample.values[1].absent = WALFAN__V1__ABSENT__ABSENT_UNCHANGED;
    walfan_batch *batch = decode(&sample);
    size_t size;
    walfan_batch *filled = decode_and_free(
        walfan_event_encode_filled(batch->events, (const void *[]){"big"}, (size_t[]){3}, &size),
        &size);
    assert_true(
        slice_equal(value_slice(walfan_event_new(filled->events, 1)), slice_of_text("big")));
    walfan_batch *shape = decode_and_free(walfan_event_encode_shape(batch->events, &size), &size);
    assert_int_equal(shape->events->flags, 0);
    assert_string_equal(walfan_table_name(shape->events->table), "t");
    walfan_batch_free(batch);
    walfan_batch_free(filled);
    walfan_batch_free(shape);
}

static void what_could_be_misread_is_refused(void **state)
{
    (void)state;
    for (int fault = 0; fault < 6; fault++) {
        struct sample sample;
        fill(&sample, 1);
        Walfan__V1__Value *value = &sample.values[1];
        if (fault == 0)
            value->kind_case = WALFAN__V1__VALUE__KIND__NOT_SET;
        if (fault == 1 || fault == 2) {
            value->kind_case =
                fault == 1 ? WALFAN__V1__VALUE__KIND_ABSENT : WALFAN__V1__VALUE__KIND_DATE;
            value->date = LAST_DAY + 1;
        }
        sample.event.n_new_row -= fault == 3;
        sample.event.n_old_row -= fault == 4;
        sample.event.table += fault == 5;
        assert_null(decode(&sample));
    }
}

/* So many that storing them would run off the end of the heap, even without a sanitizer. */
static void surplus_values_are_refused_and_not_stored(void **state)
{
    (void)state;
    struct sample sample;
    fill(&sample, 1);
    sample.event.n_new_row = 1000000;
    sample.event.new_row = xcalloc(sample.event.n_new_row, sizeof *sample.event.new_row);
    for (size_t i = 0; i < sample.event.n_new_row; i++)
        sample.event.new_row[i] = &sample.values[0];
    assert_null(decode(&sample));
    free(sample.event.new_row);
}

static void an_unknown_operation_is_skipped(void **state)
{
    (void)state;
    struct sample sample;
    fill(&sample, 1);
    sample.event.op = (Walfan__V1__Op)WALFAN_SCHEMA;
    walfan_batch *batch = decode(&sample);
    assert_int_equal(walfan_batch_event_count(batch), 0);
    walfan_batch_free(batch);
}

static void damaged_batches_do_no_harm(void **state)
{
    (void)state;
    struct sample sample;
    fill(&sample, 1);
    struct buf bytes = {0};
    struct buf text = {0};
    struct event_writer *writer = event_writer_new(VALUES_NATURAL);
    size_t accepted = 0;
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        bytes.size = text.size = 0;
        message_put(&bytes, &sample.batch.base);
        for (int flips = 0; flips <= i % 3; flips++)
            bytes.data[random_below(&seed, bytes.size)] ^= 1U << random_below(&seed, 8);
        walfan_error error;
        walfan_batch *batch = walfan_batch_decode(bytes.data, bytes.size, &error);
        if (batch && batch->event_count) {
            accepted++;
            event_put_json(writer, &text, batch->events);
            pretty_put_event(&(struct pretty){0}, &text, batch->events);
            assert_null(memchr(text.data, '\n', text.size));
        }
        walfan_batch_free(batch);
    }
    assert_in_range(accepted, 100, 19000);
    event_writer_free(writer);
    buf_free(&bytes);
    buf_free(&text);
}

static bool announces(struct notices *notices, struct sample *sample)
{
    sample->event.table = ++sample->table.id;
    walfan_batch *batch = decode(sample);
    notices_insert(notices, batch);
    bool announced = batch->events[0].op == WALFAN_SCHEMA;
    walfan_batch_free(batch);
    return announced;
}

static void only_a_shape_that_really_differs_is_announced(void **state)
{
    (void)state;
    struct notices notices = {0};
    struct sample sample;
    fill(&sample, 1);
    sample.table.rewrite_stamp = 1;
    assert_true(announces(&notices, &sample));
    sample.columns[1].missing = &sample.values[0];
    assert_false(announces(&notices, &sample));
    sample.columns[1].number = 0;
    sample.table.rewrite_stamp = 0;
    assert_false(announces(&notices, &sample));
    sample.columns[1].number = 3;
    assert_true(announces(&notices, &sample));
    sample.table.rewrite_stamp = 1;
    assert_false(announces(&notices, &sample));
    sample.table.rewrite_stamp = 2;
    assert_true(announces(&notices, &sample));
    notices_free(&notices);
}

static enum round_state publish(struct round *round, const char *topic,
                                const ProtobufCMessage *body)
{
    struct buf message = {0};
    buf_put(&message, topic, strlen(topic) + 1);
    message_put(&message, body);
    batch_hold_memory(round->batch, message.data);
    return round_add(round, buf_slice(&message));
}

static enum round_state publish_progress(struct round *round, walfan_position through,
                                         uint64_t since_lsn)
{
    Walfan__V1__Position positions[] = {
        position_to_wire((walfan_position){LSN, 3}), position_to_wire((walfan_position){LSN, 2}),
        position_to_wire(through), position_to_wire(position_at(since_lsn))};
    Walfan__V1__Progress__Topic topics[2];
    for (size_t i = 0; i < 2; i++) {
        walfan__v1__progress__topic__init(&topics[i]);
        topics[i].topic = i ? "public.u" : "public.t";
        topics[i].last = &positions[i];
    }
    Walfan__V1__Progress progress = WALFAN__V1__PROGRESS__INIT;
    progress.stream_id = "abc";
    progress.timeline = 1;
    progress.n_topics = 2;
    progress.topics = (Walfan__V1__Progress__Topic *[]){&topics[0], &topics[1]};
    progress.through = &positions[2];
    progress.since = &positions[3];
    return publish(round, PROGRESS_TOPIC, &progress.base);
}

struct scene {
    const char *tables;
    uint64_t lost; /* the ordinal whose message PUB drops */
    uint64_t after_ordinal;
    uint64_t through_ordinal;
    uint64_t since_lsn;
};

/* Events 1 and 3 are on public.t and 2 on public.u. Returns the ordinals, with ! on the last. */
static void check_round(struct scene scene, const char *expected)
{
    struct parser parser = {0};
    struct name_list tables;
    walfan_error error;
    assert_true(names_parse_tables(scene.tables ? scene.tables : "", &tables, &error));
    struct round round =
        round_begin(&parser, &tables, &stream, (walfan_position){LSN, scene.after_ordinal});
    enum round_state state = ROUND_OPEN;
    for (const char *next = "\1\3\2"; *next && state == ROUND_OPEN; next++) {
        struct sample sample;
        fill(&sample, (uint64_t)*next);
        sample.previous.ordinal = *next == 3;
        sample.batch.previous = &sample.previous;
        sample.batch.through = &sample.through;
        if (sample.event.ordinal != scene.lost)
            state = publish(&round, *next == 2 ? "public.u" : "public.t", &sample.batch.base);
    }
    if (state == ROUND_OPEN)
        state = publish_progress(&round, (walfan_position){LSN + 8, scene.through_ordinal},
                                 scene.since_lsn);
    walfan_batch *batch = round_end(&round, state);
    struct buf text = {0};
    for (size_t i = 0; batch && i < batch->event_count; i++)
        buf_printf(&text, "%d%s", (int)batch->events[i].ordinal,
                   batch->events[i].flags & WALFAN_LAST ? "!" : "");
    assert_string_equal(batch ? buf_text(&text) : "fetch", expected);
    buf_free(&text);
    walfan_batch_free(batch);
    names_free(&tables);
    parser_free(&parser);
}

static void a_round_is_used_only_if_nothing_can_be_missing(void **state)
{
    (void)state;
    check_round((struct scene){0}, "123!");
    check_round((struct scene){.tables = "u*"}, "2!");
    check_round((struct scene){.after_ordinal = 1}, "23!");
    check_round((struct scene){.lost = 1}, "fetch");
    check_round((struct scene){.lost = 2}, "fetch");
    check_round((struct scene){.lost = 3}, "fetch");
    check_round((struct scene){.lost = 1, .after_ordinal = 1}, "23!");
    check_round((struct scene){.lost = 2, .tables = "t"}, "13!");
    check_round((struct scene){.through_ordinal = 4}, "fetch");
    check_round((struct scene){.since_lsn = LSN + 1}, "fetch");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_event_is_encoded_as_protobuf_c_reads_it),
        cmocka_unit_test(an_event_can_be_encoded_with_more_or_with_less),
        cmocka_unit_test(what_could_be_misread_is_refused),
        cmocka_unit_test(surplus_values_are_refused_and_not_stored),
        cmocka_unit_test(an_unknown_operation_is_skipped),
        cmocka_unit_test(damaged_batches_do_no_harm),
        cmocka_unit_test(only_a_shape_that_really_differs_is_announced),
        cmocka_unit_test(a_round_is_used_only_if_nothing_can_be_missing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
