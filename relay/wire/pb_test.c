/* Holds pb.h and tags.h equal to protobuf-c. */
#include "wire/tags.h"

#include "support/unit.h"
#include "walfan/v1/relay.pb-c.h"

#define MAX_VALUES 6
#define ROUNDS 3000

static uint32_t tag_of(const ProtobufCMessageDescriptor *message, const char *name)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(message, name);
    assert_non_null(field);
    switch (field->type) {
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return PB_TAG(field->id, PB_FIXED64);
    case PROTOBUF_C_TYPE_FIXED32:
    case PROTOBUF_C_TYPE_SFIXED32:
    case PROTOBUF_C_TYPE_FLOAT:
        return PB_TAG(field->id, PB_FIXED32);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE:
        return PB_TAG(field->id, PB_BYTES);
    default:
        return PB_TAG(field->id, PB_VARINT);
    }
}

#define FIELD(tag, message, name)                       \
    {                                                   \
        tag, &walfan__v1__##message##__descriptor, name \
    }

static void tags_are_those_of_the_proto_files(void **state)
{
    (void)state;
    static const struct {
        uint32_t tag;
        const ProtobufCMessageDescriptor *message;
        const char *name;
    } fields[] = {
        FIELD(POSITION_LSN, position, "lsn"),
        FIELD(POSITION_ORDINAL, position, "ordinal"),
        FIELD(VALUE_ABSENT, value, "absent"),
        FIELD(VALUE_INTEGER, value, "integer"),
        FIELD(VALUE_TEXT, value, "text"),
        FIELD(VALUE_BINARY, value, "binary"),
        FIELD(VALUE_BOOLEAN, value, "boolean"),
        FIELD(VALUE_UUID, value, "uuid"),
        FIELD(VALUE_TIMESTAMP, value, "timestamp"),
        FIELD(VALUE_TIMESTAMPTZ, value, "timestamptz"),
        FIELD(VALUE_DATE, value, "date"),
        FIELD(VALUE_RAW, value, "raw"),
        FIELD(VALUE_LARGE, value, "large"),
        FIELD(LARGE_KIND, large, "kind"),
        FIELD(LARGE_OFFSET, large, "offset"),
        FIELD(LARGE_SIZE, large, "size"),
        FIELD(TABLE_ID, table, "id"),
        FIELD(EVENT_ORDINAL, event, "ordinal"),
        FIELD(EVENT_OP, event, "op"),
        FIELD(EVENT_TABLE, event, "table"),
        FIELD(EVENT_OVERFLOW_SIZE, event, "overflow_size"),
        FIELD(EVENT_NEW_ROW, event, "new_row"),
        FIELD(EVENT_OLD_ROW, event, "old_row"),
        FIELD(EVENT_CASCADE, event, "cascade"),
        FIELD(EVENT_RESTART_IDENTITY, event, "restart_identity"),
        FIELD(EVENT_PREFIX, event, "prefix"),
        FIELD(EVENT_CONTENT, event, "content"),
        FIELD(EVENT_WHOLE_TABLE, event, "whole_table"),
        FIELD(EVENT_CANCELLED, event, "cancelled"),
        FIELD(TRANSACTION_COMMIT_LSN, transaction, "commit_lsn"),
        FIELD(TRANSACTION_XID, transaction, "xid"),
        FIELD(TRANSACTION_COMMIT_TIME, transaction, "commit_time"),
        FIELD(TRANSACTION_ORIGIN, transaction, "origin"),
        FIELD(TRANSACTION_EVENTS, transaction, "events"),
        FIELD(TRANSACTION_END_LSN, transaction, "end_lsn"),
        FIELD(PART_COMMIT_LSN, part, "commit_lsn"),
        FIELD(PART_ORDINAL, part, "ordinal"),
        FIELD(PART_OFFSET, part, "offset"),
        FIELD(PART_DATA, part, "data"),
        FIELD(FRAME_TABLES, frame, "tables"),
        FIELD(FRAME_TRANSACTIONS, frame, "transactions"),
        FIELD(FRAME_PART, frame, "part"),
        FIELD(BATCH_STREAM_ID, batch, "stream_id"),
        FIELD(BATCH_TIMELINE, batch, "timeline"),
        FIELD(BATCH_TOKEN, batch, "token"),
        FIELD(BATCH_TABLES, batch, "tables"),
        FIELD(BATCH_TRANSACTIONS, batch, "transactions"),
        FIELD(BATCH_PREVIOUS, batch, "previous"),
        FIELD(BATCH_THROUGH, batch, "through"),
        FIELD(BATCH_SEQUENCE, batch, "sequence"),
        FIELD(BATCH_ACKED, batch, "acked"),
        FIELD(BATCH_SNAPSHOT_PENDING, batch, "snapshot_pending"),
        FIELD(BATCH_STALLED, batch, "stalled"),
        FIELD(REPLY_BATCH, reply, "batch"),
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i].tag != tag_of(fields[i].message, fields[i].name))
            fail_msg("wrong tag for %s.%s", fields[i].message->name, fields[i].name);
}

/* One random event, as protobuf-c holds it and as pb.h wrote it. */
struct sample {
    Walfan__V1__Event event;
    Walfan__V1__Value values[MAX_VALUES];
    Walfan__V1__Value *row[MAX_VALUES];
    struct buf written;
};

/* Sizes gather around those at which a length takes another byte. */
static struct slice random_bytes(uint64_t *random)
{
    static uint8_t bytes[16400];
    static const size_t starts[] = {0, 0, 120, 120, 16376};
    size_t size = starts[random_below(random, COUNT_OF(starts))];
    size += random_below(random, 12);
    if (!bytes[0])
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (uint8_t)(1 + i * 7);
    return (struct slice){bytes, size};
}

static void add_value(struct buf *out, Walfan__V1__Value *value, uint64_t *random)
{
    size_t start = pb_begin(out, EVENT_NEW_ROW);
    uint64_t magnitude = random_magnitude(random);
    int64_t number = (int64_t)(random_below(random, 2) ? magnitude : ~magnitude);
    struct slice bytes = random_bytes(random);
    walfan__v1__value__init(value);
    switch (random_below(random, 3)) {
    case 0:
        value->kind_case = WALFAN__V1__VALUE__KIND_INTEGER;
        value->integer = number;
        pb_put_varint(out, VALUE_INTEGER, pb_zigzag(number));
        break;
    case 1:
        value->kind_case = WALFAN__V1__VALUE__KIND_DATE;
        value->date = (int32_t)number;
        pb_put_varint(out, VALUE_DATE, pb_zigzag(value->date));
        break;
    default:
        value->kind_case = WALFAN__V1__VALUE__KIND_BINARY;
        value->binary = (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data};
        pb_put_bytes(out, VALUE_BINARY, bytes);
    }
    pb_end(out, start);
}

static void make_sample(struct sample *sample, uint64_t seed)
{
    uint64_t random = seed;
    Walfan__V1__Event *event = &sample->event;
    walfan__v1__event__init(event);
    /* protobuf-c leaves out a field that is zero. */
    event->ordinal = random_magnitude(&random) | 1;
    event->table = random_magnitude(&random) | 1;
    event->n_new_row = random_below(&random, MAX_VALUES + 1);
    event->new_row = sample->row;
    sample->written = (struct buf){0};
    pb_put_varint(&sample->written, EVENT_ORDINAL, event->ordinal);
    pb_put_fixed64(&sample->written, EVENT_TABLE, event->table);
    for (size_t i = 0; i < event->n_new_row; i++) {
        sample->row[i] = &sample->values[i];
        add_value(&sample->written, sample->row[i], &random);
    }
}

static struct buf packed_by_protobuf_c(const Walfan__V1__Event *event)
{
    struct buf packed = {0};
    buf_reserve(&packed, walfan__v1__event__get_packed_size(event));
    packed.size = walfan__v1__event__pack(event, packed.data);
    return packed;
}

static void the_writers_give_the_same_bytes(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= ROUNDS; seed++) {
        struct sample sample;
        make_sample(&sample, seed);
        struct buf packed = packed_by_protobuf_c(&sample.event);
        if (!slice_equal(buf_slice(&packed), buf_slice(&sample.written)))
            fail_msg("seed %d", (int)seed);
        buf_free(&packed);
        buf_free(&sample.written);
    }
}

static struct pb_field next_field(struct pb_reader *reader, uint32_t tag)
{
    struct pb_field field = {0};
    assert_true(pb_next(reader, &field));
    assert_int_equal(field.tag, tag);
    return field;
}

static void check_value(struct slice bytes, const Walfan__V1__Value *value)
{
    struct pb_reader reader = pb_reader(bytes);
    if (value->kind_case == WALFAN__V1__VALUE__KIND_INTEGER)
        assert_int_equal(pb_unzigzag(next_field(&reader, VALUE_INTEGER).number), value->integer);
    else if (value->kind_case == WALFAN__V1__VALUE__KIND_DATE)
        assert_int_equal(pb_unzigzag(next_field(&reader, VALUE_DATE).number), value->date);
    else
        assert_true(slice_equal(next_field(&reader, VALUE_BINARY).bytes,
                                (struct slice){value->binary.data, value->binary.len}));
    assert_ptr_equal(reader.at, reader.end);
}

static void the_reader_finds_what_protobuf_c_packed(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= ROUNDS; seed++) {
        struct sample sample;
        make_sample(&sample, seed);
        struct buf packed = packed_by_protobuf_c(&sample.event);
        struct pb_reader reader = pb_reader(buf_slice(&packed));
        assert_int_equal(next_field(&reader, EVENT_ORDINAL).number, sample.event.ordinal);
        assert_int_equal(next_field(&reader, EVENT_TABLE).number, sample.event.table);
        for (size_t i = 0; i < sample.event.n_new_row; i++)
            check_value(next_field(&reader, EVENT_NEW_ROW).bytes, sample.row[i]);
        assert_false(pb_next(&reader, &(struct pb_field){0}));
        assert_false(reader.bad);
        buf_free(&packed);
        buf_free(&sample.written);
    }
}

/* Reads an exact copy, so that a sanitizer sees a read past the end. */
static bool well_formed(const void *data, size_t size)
{
    uint8_t *copy = memcpy(xmalloc(size), data, size);
    struct pb_reader reader = pb_reader((struct slice){copy, size});
    for (struct pb_field field; pb_next(&reader, &field);)
        continue;
    free(copy);
    return !reader.bad;
}

static void both_refuse_the_same_truncations(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 200; seed++) {
        struct sample sample;
        make_sample(&sample, seed);
        for (size_t size = 0; size <= MIN(sample.written.size, 400); size++) {
            Walfan__V1__Event *event = walfan__v1__event__unpack(NULL, size, sample.written.data);
            assert_int_equal(well_formed(sample.written.data, size), event != NULL);
            walfan__v1__event__free_unpacked(event, NULL);
        }
        buf_free(&sample.written);
    }
}

static void both_refuse_malformed_fields(void **state)
{
    (void)state;
    static const char *const bad[] = {
        "\x7B",                                             /* a group */
        "\x7E\x01",                                         /* an unknown wire type */
        "\x01xxxxxxxx",                                     /* field number 0 */
        "\x7Dxxx",                                          /* a short fixed32 */
        "\x78\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01", /* an 11-byte varint */
        "\x7A\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01",     /* a length that wraps a pointer */
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(well_formed(bad[i], strlen(bad[i])));
        assert_null(walfan__v1__event__unpack(NULL, strlen(bad[i]), (const uint8_t *)bad[i]));
    }
    assert_true(well_formed("\x7Dxxxx", 5));
}

static void wrapped_fields_are_those_of_begin_and_end(void **state)
{
    (void)state;
    static const uint8_t content[20000] = "content";
    uint64_t seed = 1;
    for (size_t round = 0; round < ROUNDS; round++) {
        uint32_t outer = PB_TAG(1 + round % 40, PB_BYTES);
        uint32_t inner = 1 + round % 23;
        uint64_t number = random_magnitude(&seed);
        struct slice bytes = {content, round < 300 ? round : number % sizeof content};
        struct buf expected = {0};
        size_t start = pb_begin(&expected, outer);
        pb_put_varint(&expected, PB_TAG(inner, PB_VARINT), number);
        pb_end(&expected, start);
        start = pb_begin(&expected, outer);
        pb_put_bytes(&expected, PB_TAG(inner, PB_BYTES), bytes);
        pb_end(&expected, start);

        struct buf wrapped = {0};
        pb_put_wrapped_varint(&wrapped, outer, PB_TAG(inner, PB_VARINT), number);
        pb_put_wrapped_bytes(&wrapped, outer, PB_TAG(inner, PB_BYTES), bytes);
        assert_true(slice_equal(buf_slice(&wrapped), buf_slice(&expected)));
        buf_free(&wrapped);
        buf_free(&expected);
    }
}

static void the_shortcut_takes_short_whole_fields_and_nothing_else(void **state)
{
    (void)state;
    uint8_t message[200] = {VALUE_TEXT};
    for (size_t claimed = 0; claimed <= UINT8_MAX; claimed++) {
        message[1] = (uint8_t)claimed;
        for (size_t size = 0; size <= sizeof message; size++) {
            struct pb_reader reader = pb_reader((struct slice){message, size});
            struct slice bytes = {0};
            assert_false(pb_next_short(&reader, VALUE_RAW, &bytes));
            bool taken = pb_next_short(&reader, VALUE_TEXT, &bytes);
            assert_int_equal(taken, claimed < 0x80 && 2 + claimed <= size);
            assert_ptr_equal(reader.at, taken ? message + 2 + claimed : message);
            assert_ptr_equal(bytes.data, taken ? message + 2 : NULL);
            assert_int_equal(bytes.size, taken ? claimed : 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tags_are_those_of_the_proto_files),
        cmocka_unit_test(the_writers_give_the_same_bytes),
        cmocka_unit_test(the_reader_finds_what_protobuf_c_packed),
        cmocka_unit_test(both_refuse_the_same_truncations),
        cmocka_unit_test(both_refuse_malformed_fields),
        cmocka_unit_test(wrapped_fields_are_those_of_begin_and_end),
        cmocka_unit_test(the_shortcut_takes_short_whole_fields_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
