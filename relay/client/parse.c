#include "client/parse.h"

/* Each change of a table makes a description, so the cache starts again at this size. */
#define KNOWN_TABLES_MAX 30000

struct parse {
    struct parser *parser;
    walfan_batch *batch;
    const walfan_table *recent; /* most events have the table of the one before */
    bool bad_value;
};

/* An event while its fields are being read. */
struct draft {
    walfan_event *event;
    uint64_t op;
    size_t new_count;
    size_t old_count;
};

static void forget_tables(struct parser *parser)
{
    const walfan_table *table;
    for (size_t at = 0; (table = map_next(&parser->known, &at));)
        walfan_table_release(table);
    map_free(&parser->known);
}

void parser_free(struct parser *parser)
{
    forget_tables(parser);
    map_free(&parser->in_use);
}

static bool read_table(struct parse *parse, struct slice message)
{
    struct parser *parser = parse->parser;
    struct pb_reader reader = pb_reader(message);
    struct pb_field id = {0};
    while (pb_next(&reader, &id) && id.tag != TABLE_ID)
        ;
    if (id.tag != TABLE_ID)
        return false;
    const walfan_table *table = map_get(&parser->known, id.number);
    if (!table) {
        table = table_parse(message);
        if (!table || table->wire->id != id.number) {
            walfan_table_release(table);
            return false;
        }
        if (parser->known.count >= KNOWN_TABLES_MAX)
            forget_tables(parser);
        map_put(&parser->known, id.number, (void *)table);
    }
    batch_hold_table(parse->batch, table);
    map_put(&parser->in_use, id.number, (void *)table);
    return true;
}

static bool use_table(struct parse *parse, walfan_event *event, uint64_t id)
{
    if (event->table || event->new_row || event->prefix)
        return false;
    if (!parse->recent || parse->recent->wire->id != id)
        parse->recent = map_get(&parse->parser->in_use, id);
    event->table = parse->recent;
    return event->table != NULL;
}

__attribute__((always_inline)) static inline bool read_value(struct parse *parse,
                                                             const walfan_event *event,
                                                             struct slice message,
                                                             walfan_value *value)
{
    if (!value_parse(message, value)) {
        parse->bad_value = true;
        return false;
    }
    return !value->large ||
           (event->overflow_size && (uint64_t)value->integer + value->size <= event->overflow_size);
}

/* Reads a row's value in `field`, and those of the same row that come right after it. */
__attribute__((always_inline)) static inline bool
read_columns(struct parse *parse, const walfan_event *event, struct pb_reader *reader,
             struct pb_field field, walfan_value **row, size_t *count)
{
    if (!event->table || *count == event->table->column_count)
        return false;
    if (!*row)
        *row = batch_alloc(parse->batch, event->table->column_count * sizeof **row);
    walfan_value *value = *row + *count;
    const walfan_value *end = *row + event->table->column_count;
    bool ok;
    do
        ok = read_value(parse, event, field.bytes, value++);
    while (ok && value < end && pb_next_short(reader, field.tag, &field.bytes));
    *count = (size_t)(value - *row);
    return ok;
}

static bool read_message_field(struct parse *parse, walfan_event *event,
                               const struct pb_field *field)
{
    if (event->table)
        return false;
    if (field->tag == EVENT_PREFIX) {
        event->prefix = batch_copy_text(parse->batch, field->bytes);
        return true;
    }
    event->new_row = batch_alloc(parse->batch, sizeof *event->new_row);
    return read_value(parse, event, field->bytes, event->new_row);
}

static bool set_flag(walfan_event *event, walfan_event_flag flag, uint64_t on)
{
    event->flags |= on ? flag : 0;
    return true;
}

static bool read_event_field(struct parse *parse, struct draft *draft, const struct pb_field *field)
{
    walfan_event *event = draft->event;
    switch (field->tag) {
    case EVENT_ORDINAL:
        event->ordinal = field->number;
        return true;
    case EVENT_OP:
        draft->op = field->number;
        return true;
    case EVENT_TABLE:
        return field->number == 0 || use_table(parse, event, field->number);
    case EVENT_OVERFLOW_SIZE:
        /* Large values are checked against it as they come, so it may not shrink afterwards. */
        event->overflow_size = MAX(event->overflow_size, field->number);
        return true;
    case EVENT_PREFIX:
    case EVENT_CONTENT:
        return read_message_field(parse, event, field);
    case EVENT_CASCADE:
        return set_flag(event, WALFAN_CASCADE, field->number);
    case EVENT_RESTART_IDENTITY:
        return set_flag(event, WALFAN_RESTART_IDENTITY, field->number);
    case EVENT_WHOLE_TABLE:
        return set_flag(event, WALFAN_WHOLE_TABLE, field->number);
    case EVENT_CANCELLED:
        return set_flag(event, WALFAN_CANCELLED, field->number);
    default:
        return true;
    }
}

static void note_key_change(walfan_event *event)
{
    if (event->op != WALFAN_UPDATE || !event->table || !event->old_row)
        return;
    for (size_t i = 0; i < event->table->key_count; i++) {
        const walfan_value *before = &event->old_row[event->table->keys[i]];
        const walfan_value *after = &event->new_row[event->table->keys[i]];
        if (before->kind != WALFAN_NOT_LOGGED && after->kind != WALFAN_UNCHANGED &&
            !walfan_value_equal(before, after))
            event->flags |= WALFAN_KEY_CHANGED;
    }
}

static bool finish_event(const struct draft *draft)
{
    walfan_event *event = draft->event;
    event->op = (walfan_op)draft->op;
    if (event->ordinal == 0 || (event->op == WALFAN_MESSAGE) != (event->table == NULL))
        return false;
    if (!event->table)
        return true;
    bool has_new =
        event->op == WALFAN_INSERT || event->op == WALFAN_UPDATE || event->op == WALFAN_READ;
    size_t width = event->table->column_count;
    if (draft->new_count != (has_new ? width : 0) || (event->old_row && draft->old_count != width))
        return false;
    set_flag(event, WALFAN_HAS_NEW, has_new);
    set_flag(event, WALFAN_HAS_OLD, event->old_row || (event->op == WALFAN_DELETE && width == 0));
    if (!event->overflow_size)
        note_key_change(event);
    return true;
}

/* Inlined, this lies behind so many checks that GCC takes it for cold, and compiles it for size. */
__attribute__((noinline)) static bool read_event(struct parse *parse, struct slice message,
                                                 walfan_transaction *transaction)
{
    walfan_batch *batch = parse->batch;
    walfan_event *event = batch_insert(batch, batch->event_count);
    event->transaction = transaction;
    struct draft draft = {.event = event};
    struct pb_reader reader = pb_reader(message);
    struct pb_field field;
    bool faulty = false; /* which only an unknown operation excuses, and a later field may set it */
    while (pb_next(&reader, &field)) {
        if (field.tag == EVENT_NEW_ROW)
            faulty |=
                !read_columns(parse, event, &reader, field, &event->new_row, &draft.new_count);
        else if (field.tag == EVENT_OLD_ROW)
            faulty |=
                !read_columns(parse, event, &reader, field, &event->old_row, &draft.old_count);
        else
            faulty |= !read_event_field(parse, &draft, &field);
    }
    if (reader.bad || draft.op == 0)
        return false;
    if (draft.op <= WALFAN_SNAPSHOT_END)
        return !faulty && finish_event(&draft);
    batch->event_count--;
    return true;
}

static bool read_transaction(struct parse *parse, struct slice message)
{
    walfan_batch *batch = parse->batch;
    walfan_transaction *transaction = batch_alloc(batch, sizeof *transaction);
    *transaction = (walfan_transaction){.origin = "", .stream = &batch->stream};
    struct pb_reader reader = pb_reader(message);
    struct pb_field field;
    while (pb_next(&reader, &field)) {
        if (field.tag == TRANSACTION_EVENTS && !read_event(parse, field.bytes, transaction))
            return false;
        if (field.tag == TRANSACTION_COMMIT_LSN)
            transaction->lsn = field.number;
        else if (field.tag == TRANSACTION_XID)
            transaction->xid = (uint32_t)field.number;
        else if (field.tag == TRANSACTION_COMMIT_TIME)
            transaction->time_us = (int64_t)field.number;
        else if (field.tag == TRANSACTION_ORIGIN)
            transaction->origin = batch_copy_text(batch, field.bytes);
        else if (field.tag == TRANSACTION_END_LSN)
            transaction->end_lsn = field.number;
    }
    walfan_event *last = batch->event_count ? &batch->events[batch->event_count - 1] : NULL;
    if (transaction->end_lsn && last && last->transaction->lsn == transaction->lsn) {
        last->flags |= WALFAN_LAST;
        last->transaction->end_lsn = transaction->end_lsn;
    }
    return !reader.bad;
}

static bool read_position(struct slice message, walfan_position *position)
{
    struct pb_reader reader = pb_reader(message);
    struct pb_field field;
    while (pb_next(&reader, &field)) {
        if (field.tag == POSITION_LSN)
            position->lsn = field.number;
        else if (field.tag == POSITION_ORDINAL)
            position->ordinal = field.number;
    }
    return !reader.bad;
}

/* All but the transactions, which need the tables wherever in the message those stand. */
static bool read_batch_field(struct parse *parse, const struct pb_field *field)
{
    walfan_batch *batch = parse->batch;
    switch (field->tag) {
    case BATCH_STREAM_ID:
        return stream_set(&batch->stream, (const char *)field->bytes.data, field->bytes.size,
                          batch->stream.timeline);
    case BATCH_TIMELINE:
        batch->stream.timeline = (uint32_t)field->number;
        return true;
    case BATCH_TABLES:
        return read_table(parse, field->bytes);
    case BATCH_PREVIOUS:
        return read_position(field->bytes, &batch->previous);
    case BATCH_THROUGH:
        return read_position(field->bytes, &batch->through);
    case BATCH_ACKED:
        return read_position(field->bytes, &batch->acked);
    case BATCH_SEQUENCE:
        batch->sequence = field->number;
        return true;
    case BATCH_SNAPSHOT_PENDING:
        batch->snapshot_pending = field->number != 0;
        return true;
    case BATCH_STALLED:
        batch->stalled = batch_copy_text(batch, field->bytes);
        return true;
    default:
        return true;
    }
}

bool parse_batch(struct parser *parser, struct slice message, walfan_batch *batch,
                 walfan_error *error)
{
    struct parse parse = {.parser = parser, .batch = batch};
    map_clear(&parser->in_use);
    batch->stream = (struct stream){0};
    batch->previous = batch->through = batch->acked = position_at(0);
    batch->bytes += message.size;

    struct pb_reader reader = pb_reader(message);
    struct pb_field field;
    bool ok = true;
    while (ok && pb_next(&reader, &field))
        ok = read_batch_field(&parse, &field);
    ok = ok && !reader.bad;
    for (reader = pb_reader(message); ok && pb_next(&reader, &field);)
        ok = field.tag != BATCH_TRANSACTIONS || read_transaction(&parse, field.bytes);
    if (ok)
        return true;
    error_set(error, ERROR_FAILED, "the relay sent %s",
              parse.bad_value ? "a value that is malformed or of an unknown kind"
                              : "a malformed batch");
    return error_hint(error, "If the relay is newer than this subscriber, upgrade the subscriber.");
}

static void resolve_row(walfan_value *row, size_t count, const uint8_t *overflow)
{
    for (size_t i = 0; row && i < count; i++) {
        if (row[i].large)
            row[i].data = overflow + row[i].integer;
        row[i].large = false;
    }
}

void parse_overflow(walfan_event *event, const uint8_t *overflow)
{
    size_t width = event->table ? event->table->column_count : 1;
    resolve_row(event->new_row, width, overflow);
    resolve_row(event->old_row, width, overflow);
    note_key_change(event);
}
