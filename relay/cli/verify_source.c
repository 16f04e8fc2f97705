#include "cli/verify_source.h"

#include "sinks/pq_rows.h"
#include "source/describe.h"
#include "source/snapshot_plan.h"
#include "source/text_value.h"
#include "wire/chunk.h"
#include "wire/message.h"
#include "wire/tags.h"

#define SCAN_ROWS 20000

struct source_reader {
    PGconn *conn;
    const char *publication;
    bool unconverted; /* SQL_ASCII, which the server would refuse to send as UTF-8 */
    struct text_encoding *encoding;
    struct text_encoding *row_encoding;
    struct describer *describer;

    Walfan__V1__Table *table;
    enum text_kind *kinds;
    struct plan plan;
    walfan_batch *shape;

    source_row_fn *take;
    void *context;
    struct buf batch;  /* a Batch up to the events that have yet to be handed on */
    size_t head_size;  /* the part of it that is the table */
    struct buf events; /* and those events */
    struct buf last_key;
    size_t row_count;

    struct buf found; /* the keys that a condition is to name */
};

struct source_reader *source_reader_new(PGconn *conn, const char *dsn,
                                        const struct stream_state *stream)
{
    struct source_reader *reader = xcalloc(1, sizeof(*reader));
    const char *encoding = PQparameterStatus(conn, "server_encoding");
    bool pgoutput = strcmp(stream->plugin, "pgoutput") == 0;

    reader->conn = conn;
    reader->publication = stream->publication;
    reader->unconverted = strcmp(encoding, TEXT_UNCONVERTED) == 0;
    reader->encoding = text_encoding_new(encoding, dsn);
    reader->row_encoding = text_encoding_new(reader->unconverted ? TEXT_UNCONVERTED : "UTF8", dsn);
    reader->describer =
        describer_new(reader->encoding, pgoutput ? DESCRIBE_AS_PGOUTPUT : DESCRIBE_AS_PLUGIN);
    return reader;
}

static void forget_table(struct source_reader *reader)
{
    if (reader->table)
        describe_free_table(reader->table);
    if (reader->shape)
        walfan_batch_free(reader->shape);
    plan_free(&reader->plan);
    free(reader->kinds);
    reader->table = NULL;
    reader->shape = NULL;
    reader->kinds = NULL;
}

void source_reader_free(struct source_reader *reader)
{
    forget_table(reader);
    describer_free(reader->describer);
    text_encoding_free(reader->encoding);
    text_encoding_free(reader->row_encoding);
    buf_free(&reader->batch);
    buf_free(&reader->events);
    buf_free(&reader->last_key);
    buf_free(&reader->found);
    free(reader);
}

static size_t begin_event(struct source_reader *reader, Walfan__V1__Op op)
{
    size_t start = pb_begin(&reader->events, TRANSACTION_EVENTS);
    pb_put_varint(&reader->events, EVENT_ORDINAL, ++reader->row_count);
    pb_put_varint(&reader->events, EVENT_OP, op);
    pb_put_fixed64(&reader->events, EVENT_TABLE, reader->table->id);
    return start;
}

/* Going through the wire format makes the rows just what a sink would have been given. */
static walfan_batch *decode_events(struct source_reader *reader, walfan_error *error)
{
    struct buf *batch = &reader->batch;
    batch->size = reader->head_size;
    size_t start = pb_begin(batch, BATCH_TRANSACTIONS);
    pb_put_fixed64(batch, TRANSACTION_COMMIT_LSN, 1);
    buf_put(batch, reader->events.data, reader->events.size);
    pb_end(batch, start);
    reader->events.size = 0;
    return walfan_batch_decode(batch->data, batch->size, error);
}

const walfan_table *source_reader_begin(struct source_reader *reader, uint32_t oid,
                                        walfan_error *error)
{
    forget_table(reader);
    reader->table =
        describe_table(reader->describer, reader->conn, reader->publication, oid, error);
    if (!reader->table ||
        !plan_make(reader->conn, reader->publication, reader->table, "", &reader->plan, error))
        return NULL;
    reader->kinds = text_kinds_of(reader->table);

    reader->batch.size = reader->events.size = 0;
    size_t start = pb_begin(&reader->batch, BATCH_TABLES);
    message_put(&reader->batch, &reader->table->base);
    pb_end(&reader->batch, start);
    reader->head_size = reader->batch.size;

    pb_end(&reader->events, begin_event(reader, WALFAN__V1__OP__OP_REWRITE));
    reader->shape = decode_events(reader, error);
    return reader->shape ? walfan_event_table(walfan_batch_event(reader->shape, 0)) : NULL;
}

static bool hand_on(struct source_reader *reader, walfan_error *error)
{
    if (!reader->events.size)
        return true;
    walfan_batch *batch = decode_events(reader, error);
    if (!batch)
        return false;
    for (size_t i = 0; i < walfan_batch_event_count(batch); i++)
        reader->take(reader->context, walfan_batch_event(batch, i));
    walfan_batch_free(batch);
    return true;
}

static bool add_row(void *context, const PGresult *row, walfan_error *error)
{
    struct source_reader *reader = context;
    struct buf *out = &reader->events;
    size_t start = begin_event(reader, WALFAN__V1__OP__OP_READ);

    reader->last_key.size = 0;
    for (int i = 0; i < PQnfields(row); i++) {
        size_t value = out->size;
        if (PQgetisnull(row, 0, i)) {
            pb_put_wrapped_varint(out, EVENT_NEW_ROW, VALUE_ABSENT,
                                  WALFAN__V1__ABSENT__ABSENT_NULL);
        } else if (!text_put_value(out, EVENT_NEW_ROW, reader->kinds[i], pq_slice(row, 0, i),
                                   reader->row_encoding, error)) {
            return false;
        }
        if (reader->table->columns[i]->key)
            buf_put(&reader->last_key, out->data + value, out->size - value);
    }
    pb_end(out, start);
    return out->size < FRAME_TARGET_BYTES || hand_on(reader, error);
}

/* Frees the statement. */
static bool run(struct source_reader *reader, struct buf *sql, walfan_error *error)
{
    char *begin = xprintf("BEGIN READ ONLY; SET LOCAL row_security = off; SET LOCAL jit = off;"
                          "SET LOCAL max_parallel_workers_per_gather = 0;"
                          "SET LOCAL client_encoding = '%s'",
                          reader->unconverted ? TEXT_UNCONVERTED : "UTF8");
    reader->row_count = reader->events.size = 0;
    bool ok = pg_run(reader->conn, begin, PG_NO_PARAMS, error) &&
              pq_each_row(reader->conn, buf_text(sql), 0, NULL, add_row, reader, error) &&
              hand_on(reader, error);
    PQclear(PQexec(reader->conn, "ROLLBACK"));
    free(begin);
    buf_free(sql);
    return ok;
}

static bool scan(struct source_reader *reader, walfan_error *error)
{
    reader->last_key.size = 0;
    do {
        struct buf sql = {0};
        plan_put_scan(&reader->plan, buf_slice(&reader->last_key), SCAN_ROWS, &sql);
        if (!run(reader, &sql, error))
            return false;
    } while (reader->plan.key_count && reader->row_count == SCAN_ROWS);
    return true;
}

/* False if a value may stand for bytes that have no UTF-8 form, which no lookup would find. */
static bool put_rereads(const struct source_reader *reader, const struct verify_keys *keys,
                        struct buf *out)
{
    bool plain = true;
    for (size_t k = 0; k < keys->count; k++) {
        size_t key = pb_begin(out, REREAD_KEY);
        const char *value = keys->items[k];
        for (size_t i = 0; i < reader->plan.key_count; i++, value = verify_next_value(value)) {
            size_t start = pb_begin(out, EVENT_NEW_ROW);
            pb_put_bytes(out, VALUE_TEXT, slice_of_text(value));
            pb_end(out, start);
            plain &= !reader->unconverted || strncmp(value, "\\x", 2) != 0;
        }
        pb_end(out, key);
    }
    return plain;
}

bool source_reader_read(struct source_reader *reader, const struct verify_keys *keys,
                        source_row_fn *take, void *context, walfan_error *error)
{
    struct buf rereads = {0};
    struct buf sql = {0};

    reader->take = take;
    reader->context = context;
    if (keys && reader->plan.key_count && put_rereads(reader, keys, &rereads))
        plan_put_rereads(&reader->plan, buf_slice(&rereads), &sql);
    buf_free(&rereads);
    if (!sql.size)
        return scan(reader, error);
    /* The target may hold a key that is no value of the source's type. */
    return run(reader, &sql, error) ||
           (error->code == SINK_REFUSED && !reader->row_count && scan(reader, error));
}

static void ignore_row(void *context, const walfan_event *row)
{
    (void)context;
    (void)row;
}

/* Whether the source can read the keys, which were spelled by the target, as values at all. */
static bool are_values(struct source_reader *reader, const struct verify_keys *keys, bool *valid,
                       walfan_error *error)
{
    struct buf rereads = {0};
    struct buf sql = {0};

    put_rereads(reader, keys, &rereads);
    plan_put_rereads(&reader->plan, buf_slice(&rereads), &sql);
    reader->take = ignore_row;
    *valid = run(reader, &sql, error);
    if (*valid && reader->row_count)
        buf_put(&reader->found, rereads.data, rereads.size);
    buf_free(&rereads);
    return *valid || error->code == SINK_REFUSED;
}

bool source_reader_put_condition(struct source_reader *reader, const struct verify_keys *keys,
                                 struct buf *condition, walfan_error *error)
{
    bool all_valid;
    reader->found.size = 0;
    if (!are_values(reader, keys, &all_valid, error))
        return false;
    for (size_t i = 0; !all_valid && i < keys->count; i++) {
        bool valid;
        if (!are_values(reader, &(struct verify_keys){keys->items + i, 1}, &valid, error))
            return false;
    }
    if (reader->found.size) {
        struct plan bare = reader->plan;
        bare.select = "true";
        plan_put_rereads(&bare, buf_slice(&reader->found), condition);
    }
    return true;
}
