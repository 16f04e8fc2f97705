#include "source/snapshot_reader.h"

#include "base/clock.h"
#include "source/describe.h"
#include "source/snapshot_plan.h"
#include "source/snapshot_writers.h"
#include "source/text_event.h"
#include "wire/message.h"

/* Rows can be far larger than those before them, so a chunk also ends at this size. */
#define CHUNK_MAX_BYTES ((size_t)10 * 1024 * 1024)

#define COPY_PAUSE_NS 300000

/* The first key of the advisory locks by which snapshots take turns: "walf" in ASCII. */
#define TURN_LOCK "2002873446"

struct snapshot_reader {
    struct database *database;
    const char *publication;
    enum describe_as source;
    unsigned turn;
    struct text_encoding *encoding;
    struct describer *describer;
    struct text_writer *writer;

    /* The read that is open. */
    PGconn *conn;
    Walfan__V1__Table *table;
    struct plan plan;
    enum text_kind *kinds;
    struct text_cell *cells;
    uint64_t watermark;
    char *line; /* from COPY; read ahead and not yet in a chunk */
    size_t line_size;
};

struct snapshot_reader *snapshot_reader_new(struct database *database, const char *publication,
                                            const char *plugin, unsigned turn)
{
    struct snapshot_reader *reader = xcalloc(1, sizeof *reader);
    reader->database = database;
    reader->publication = publication;
    reader->source = strcmp(plugin, "pgoutput") == 0 ? DESCRIBE_AS_PGOUTPUT : DESCRIBE_AS_PLUGIN;
    reader->turn = turn;
    return reader;
}

static void forget_read(struct snapshot_reader *reader)
{
    if (reader->table)
        describe_free_table(reader->table);
    plan_free(&reader->plan);
    free(reader->kinds);
    free(reader->cells);
    PQfreemem(reader->line);
    reader->table = NULL;
    reader->kinds = NULL;
    reader->cells = NULL;
    reader->line = NULL;
    reader->conn = NULL;
}

void snapshot_reader_rest(struct snapshot_reader *reader)
{
    forget_read(reader);
    database_disconnect(reader->database);
}

void snapshot_reader_free(struct snapshot_reader *reader)
{
    snapshot_reader_rest(reader);
    if (reader->encoding) {
        text_writer_free(reader->writer);
        describer_free(reader->describer);
        text_encoding_free(reader->encoding);
    }
    free(reader);
}

static PGconn *connect_anew(struct snapshot_reader *reader, walfan_error *error)
{
    if (reader->conn)
        snapshot_reader_rest(reader);
    PGconn *conn = database_source(reader->database, error);
    if (conn && !reader->encoding) {
        reader->encoding = text_encoding_new(PQparameterStatus(conn, "server_encoding"),
                                             database_config(reader->database)->dsn);
        reader->describer = describer_new(reader->encoding, reader->source);
        reader->writer = text_writer_new(reader->encoding);
    }
    return conn;
}

bool snapshot_find_writers(struct snapshot_reader *reader, uint32_t oid, char **writers,
                           walfan_error *error)
{
    PGconn *conn = connect_anew(reader, error);
    return conn && writers_find(conn, reader->publication, oid, writers, error);
}

static bool mark(struct snapshot_reader *reader, uint64_t *watermark, walfan_error *error)
{
    bool written;
    if (!database_mark(reader->database, watermark, &written, error))
        return false;
    --*watermark;
    if (written)
        return true;
    error_set(error, ERROR_FAILED, "a snapshot from a standby needs to write markers");
    return error_hint(error, "Keep the state on the primary, with --state-dsn.");
}

static bool describe(struct snapshot_reader *reader, uint32_t oid, const char *condition,
                     struct chunk *chunk, walfan_error *error)
{
    reader->table =
        describe_table(reader->describer, reader->conn, reader->publication, oid, error);
    if (!reader->table || !plan_make(reader->conn, reader->publication, reader->table, condition,
                                     &reader->plan, error))
        return false;
    message_put(&chunk->table, &reader->table->base);
    chunk->keyless = !reader->plan.key_count;
    chunk->fingerprint = reader->plan.fingerprint + chunk->keyless;
    reader->kinds = text_kinds_of(reader->table);
    reader->cells = xcalloc(reader->table->n_columns, sizeof *reader->cells);
    return true;
}

/*
 * The table is locked before the transaction takes its snapshot, since one that was rewritten
 * after the snapshot would look empty in it. Left to choose, the server would plan the catalog
 * queries anew for each chunk, which takes several times as long as running them.
 */
static bool begin_read(struct snapshot_reader *reader, uint32_t oid, const char *condition,
                       struct chunk *chunk, walfan_error *error)
{
    char *name = plan_readable_table(reader->conn, oid, error);
    if (!name)
        return false;
    struct buf sql = {0};
    buf_printf(&sql,
               "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL row_security = off;"
               "SET LOCAL plan_cache_mode = force_generic_plan;"
               "SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL enable_sort = %s;"
               "LOCK TABLE %s IN ACCESS SHARE MODE;"
               "SELECT pg_current_snapshot(), pg_is_in_recovery(), %u = to_regclass(",
               *condition ? "on" : "off", name, oid);
    pg_put_literal(&sql, name);
    buf_put_text(&sql, ")::oid");
    PGresult *result = PQexec(reader->conn, buf_text(&sql));
    buf_free(&sql);

    bool good = PQresultStatus(result) == PGRES_TUPLES_OK;
    if (good ? !pg_get_bool(result, 0, 2) : pg_sqlstate_is(result, "42P01"))
        good = error_set(error, ERROR_UNAVAILABLE, "table \"%s\" was renamed or dropped", name);
    else if (!good)
        pg_fail(reader->conn, result, error);
    if (good) {
        ASSERT(visibility_parse(PQgetvalue(result, 0, 0), &chunk->visibility));
        chunk->on_standby = pg_get_bool(result, 0, 1);
        /* A standby does not list its running transactions, so there must be none. */
        uint32_t xmin = (uint32_t)strtoull(PQgetvalue(result, 0, 0), NULL, 10);
        if (chunk->on_standby && reader->watermark && xmin != chunk->visibility.xmax)
            good = error_set(error, ERROR_UNAVAILABLE,
                             "a table without a key can be read from a "
                             "standby only while the primary is idle");
    }
    PQclear(result);
    free(name);
    return good && describe(reader, oid, condition, chunk, error);
}

static bool end_read(struct snapshot_reader *reader, walfan_error *error)
{
    PGconn *conn = reader->conn;
    forget_read(reader);
    return !conn || pg_run(conn, "COMMIT; SELECT pg_advisory_unlock_all()", PG_NO_PARAMS, error);
}

/* Leaves the next line in reader->line, or NULL at the end of the COPY. */
static bool next_line(struct snapshot_reader *reader, walfan_error *error)
{
    PQfreemem(reader->line);
    reader->line = NULL;
    int size = PQgetCopyData(reader->conn, &reader->line, true);
    if (size == 0 && PQconsumeInput(reader->conn))
        size = PQgetCopyData(reader->conn, &reader->line, true);
    /* Blocking at once would make the server wake us for every 8 kB. */
    if (size == 0) {
        nanosleep(&(struct timespec){0, COPY_PAUSE_NS}, NULL);
        size = PQgetCopyData(reader->conn, &reader->line, false);
    }
    reader->line_size = size > 0 ? (size_t)size : 0;
    bool good = true;
    for (PGresult *result; size < 0 && good && (result = PQgetResult(reader->conn));
         PQclear(result))
        good = PQresultStatus(result) == PGRES_COMMAND_OK || pg_fail(reader->conn, result, error);
    return good && (size != -2 || pg_fail(reader->conn, NULL, error));
}

/* The extended protocol takes one statement only, whatever the user's condition holds. */
static bool start_copy(struct snapshot_reader *reader, struct buf *query, walfan_error *error)
{
    char *sql = xprintf("COPY (%s) TO STDOUT (ENCODING '" TEXT_UNCONVERTED "')", buf_text(query));
    buf_free(query);
    PGresult *result = PQexecParams(reader->conn, sql, 0, NULL, NULL, NULL, NULL, 0);
    free(sql);
    bool good = PQresultStatus(result) == PGRES_COPY_OUT || pg_fail(reader->conn, result, error);
    PQclear(result);
    return good && next_line(reader, error);
}

static struct text_cell unescape(char *field, const char *end)
{
    if (end - field == 2 && field[0] == '\\' && field[1] == 'N')
        return (struct text_cell){.absent = WALFAN__V1__ABSENT__ABSENT_NULL};
    char *out = field;
    for (const char *in = field; in < end; in++) {
        static const char letters[] = "bfnrtv";
        const char *letter = *in == '\\' && in + 1 < end ? strchr(letters, *++in) : NULL;
        *out++ = *(letter ? &"\b\f\n\r\t\v"[letter - letters] : in);
    }
    return (struct text_cell){.text = {(const uint8_t *)field, (size_t)(out - field)}};
}

static bool split_line(struct snapshot_reader *reader, walfan_error *error)
{
    char *at = reader->line;
    char *end = at + reader->line_size - 1;
    bool escaped = memchr(at, '\\', reader->line_size) != NULL;
    for (size_t i = 0; i < reader->table->n_columns; i++) {
        if (at > end)
            return error_set(error, ERROR_FAILED, "the server sent a row with too few columns");
        char *stop = memchr(at, '\t', (size_t)(end - at));
        stop = stop ? stop : end;
        if (escaped && memchr(at, '\\', (size_t)(stop - at)))
            reader->cells[i] = unescape(at, stop);
        else
            reader->cells[i] = (struct text_cell){.text = {(uint8_t *)at, (size_t)(stop - at)}};
        at = stop + 1;
    }
    return true;
}

static bool add_line(struct snapshot_reader *reader, struct chunk *chunk, walfan_error *error)
{
    struct text_event event = {.op = WALFAN__V1__OP__OP_READ,
                               .table_id = reader->table->id,
                               .column_count = reader->table->n_columns,
                               .kinds = reader->kinds,
                               .new_row = reader->cells};
    struct slice encoded;
    if (!split_line(reader, error) || !text_write_event(reader->writer, &event, &encoded, error))
        return false;
    size_t overflow_offset = chunk->overflow.size;
    uint64_t offset;
    for (struct slice part; text_next_part(reader->writer, &offset, &part);)
        buf_put(&chunk->overflow, part.data, part.size);
    chunk_add(chunk, encoded, overflow_offset);
    return true;
}

static bool keep_last_key(struct snapshot_reader *reader, struct chunk *chunk, walfan_error *error)
{
    for (size_t i = 0; i < reader->table->n_columns; i++)
        if (reader->table->columns[i]->key &&
            !text_put_value(&chunk->last_key, EVENT_NEW_ROW, reader->kinds[i],
                            reader->cells[i].text, reader->encoding, error))
            return false;
    return true;
}

static bool is_full(const struct chunk *chunk)
{
    return chunk->rows.size + chunk->overflow.size >= CHUNK_MAX_BYTES;
}

/* Adds rows until the COPY ends or the chunk is full. */
static bool scan(struct snapshot_reader *reader, size_t max_rows, struct chunk *chunk,
                 walfan_error *error)
{
    bool full = false;
    while (reader->line && !full) {
        if (!add_line(reader, chunk, error))
            return false;
        full = ++chunk->scanned_count >= max_rows || is_full(chunk);
        if ((full && !chunk->keyless && !keep_last_key(reader, chunk, error)) ||
            !next_line(reader, error))
            return false;
    }
    chunk->scan_ended = chunk->keyless ? !reader->line : !full;
    return true;
}

static bool read_keyed(struct snapshot_reader *reader, const struct chunk_request *request,
                       struct chunk *chunk, walfan_error *error)
{
    struct buf query = {0};
    if (request->rereads.size) {
        plan_put_rereads(&reader->plan, buf_slice(&request->rereads), &query);
        if (!start_copy(reader, &query, error))
            return false;
        while (reader->line && !is_full(chunk))
            if (!add_line(reader, chunk, error) || !next_line(reader, error))
                return false;
        chunk->too_many_rereads = reader->line != NULL;
    }
    if (request->scan && !chunk->too_many_rereads) {
        plan_put_scan(&reader->plan, buf_slice(&request->last_key), request->max_rows, &query);
        if (!start_copy(reader, &query, error) || !scan(reader, request->max_rows, chunk, error))
            return false;
    }
    /* Hanging up is the quickest way to stop a COPY that has far more than the chunk takes. */
    if (reader->line)
        snapshot_reader_rest(reader);
    return end_read(reader, error) && mark(reader, &chunk->watermark, error);
}

static bool read_more(struct snapshot_reader *reader, const struct chunk_request *request,
                      struct chunk *chunk, walfan_error *error)
{
    chunk->keyless = true;
    chunk->watermark = reader->watermark;
    return scan(reader, request->max_rows, chunk, error) &&
           (!chunk->scan_ended ||
            (end_read(reader, error) && mark(reader, &chunk->closing_watermark, error)));
}

static bool take_turn(struct snapshot_reader *reader, walfan_error *error)
{
    char *sql = xprintf("SET lock_timeout = '1s'; SELECT pg_advisory_lock(" TURN_LOCK ", %u)",
                        reader->turn);
    bool good = pg_run(reader->conn, sql, PG_NO_PARAMS, error);
    free(sql);
    return good || error_wrap(error, "waiting for another stream's snapshot");
}

static bool read_rows(struct snapshot_reader *reader, uint32_t oid, const char *condition,
                      const struct chunk_request *request, struct chunk *chunk, walfan_error *error)
{
    /* A table without a key takes its watermark before the read, and one with a key after it. */
    reader->watermark = 0;
    if (!take_turn(reader, error) ||
        (request->keyless && !mark(reader, &reader->watermark, error)) ||
        !begin_read(reader, oid, condition, chunk, error))
        return false;
    if (chunk->fingerprint != request->fingerprint)
        return end_read(reader, error);
    if (!chunk->keyless)
        return read_keyed(reader, request, chunk, error);
    struct buf query = {0};
    plan_put_scan(&reader->plan, (struct slice){0}, 0, &query);
    return start_copy(reader, &query, error) && read_more(reader, request, chunk, error);
}

static bool read_notice(struct snapshot_reader *reader, uint32_t oid, const char *condition,
                        enum chunk_need need, struct chunk *chunk, walfan_error *error)
{
    char *name = need == NEED_BEGIN ? plan_readable_table(reader->conn, oid, error) : xstrdup("");
    bool good = name && (describe(reader, oid, need == NEED_BEGIN ? condition : "", chunk, error) ||
                         (need == NEED_END && error->code == ERROR_NOT_FOUND));
    free(name);
    forget_read(reader);
    return good && mark(reader, &chunk->watermark, error);
}

bool snapshot_read(struct snapshot_reader *reader, uint32_t oid, const char *condition,
                   const struct chunk_request *request, struct chunk *chunk, walfan_error *error)
{
    *chunk = (struct chunk){.time_us = clock_wall_us()};
    bool good;
    if (request->need == NEED_MORE)
        good = reader->line ? read_more(reader, request, chunk, error)
                            : error_set(error, ERROR_UNAVAILABLE, "the read was broken off");
    else if (!(reader->conn = connect_anew(reader, error)))
        good = false;
    else if (request->need == NEED_ROWS)
        good = read_rows(reader, oid, condition, request, chunk, error);
    else
        good = read_notice(reader, oid, condition, request->need, chunk, error);
    if (!good)
        snapshot_reader_rest(reader);
    return good;
}
