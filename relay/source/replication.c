#include "source/replication.h"

#include <endian.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/names.h"
#include "source/slot.h"

#define STATUS_INTERVAL_MS 1000
#define ASK_AFTER_MS 10000
#define SILENCE_LIMIT_MS 120000

/* How long a relay that hangs, or whose host is gone, keeps the slot from a standby. */
#define SENDER_TIMEOUT_MS "15000"

#define DATA_HEADER_BYTES 25
#define KEEPALIVE_BYTES 18
#define STATUS_BYTES 34

struct replication {
    PGconn *conn;
    char *stream_name;
    struct pgoutput *pgoutput; /* NULL for walfan's plugin */
    int64_t status_interval_ms;
    int64_t status_sent_ms;
    int64_t heard_ms;
    bool heard;
    bool reply_wanted;
    uint64_t received_lsn;
    uint64_t told_lsn;
    uint64_t limit_lsn;
    char *held; /* a message from beyond the limit */
    int held_size;
};

static bool shorten_timeout(struct replication *replication, walfan_error *error)
{
    static const char sql[] =
        "SELECT timeout, set_config(name, timeout::text, false) FROM pg_settings,"
        " least(nullif(setting::int, 0), " SENDER_TIMEOUT_MS ") AS timeout"
        " WHERE name = 'wal_sender_timeout' AND vartype = 'integer'";
    char *timeout_ms = pg_text(replication->conn, sql, PG_NO_PARAMS, error);
    if (!timeout_ms)
        return false;
    replication->status_interval_ms = MIN(strtoll(timeout_ms, NULL, 10) / 4, STATUS_INTERVAL_MS);
    free(timeout_ms);
    return true;
}

static bool put_options(struct replication *replication, const char *dsn,
                        const struct stream_state *stream, struct buf *command, walfan_error *error)
{
    if (strcmp(stream->plugin, "pgoutput") == 0) {
        replication->pgoutput =
            pgoutput_new(dsn, replication->conn, stream->publication, command, error);
        return replication->pgoutput != NULL;
    }
    buf_put_text(command, "proto_version '1', ");
    buf_put_text(command, *stream->publication ? "publication " : "all_tables ");
    pg_put_literal(command, *stream->publication ? stream->publication : "true");
    return true;
}

struct replication *replication_start(PGconn *conn, const char *dsn,
                                      const struct stream_state *stream, uint64_t start_lsn,
                                      walfan_error *error)
{
    struct replication *replication = xcalloc(1, sizeof *replication);
    replication->conn = conn;
    replication->stream_name = xstrdup(stream->name);
    replication->heard = true;
    replication->limit_lsn = UINT64_MAX;

    struct buf command = {0};
    buf_put_text(&command, "START_REPLICATION SLOT ");
    name_put_quoted(&command, stream->slot);
    buf_printf(&command, " LOGICAL %s (", lsn_text(start_lsn).text);
    bool good = shorten_timeout(replication, error) &&
                put_options(replication, dsn, stream, &command, error);
    buf_put_byte(&command, ')');
    good = good && pg_run(conn, buf_text(&command), PG_NO_PARAMS, error) &&
           (PQsetnonblocking(conn, 1) == 0 || pg_fail(conn, NULL, error));
    buf_free(&command);
    if (good)
        return replication;
    error_wrap(error, "cannot read slot \"%s\"", stream->slot);
    replication_close(replication);
    return NULL;
}

void replication_close(struct replication *replication)
{
    if (!replication)
        return;
    if (replication->pgoutput)
        pgoutput_free(replication->pgoutput);
    PQfreemem(replication->held);
    PQfinish(replication->conn);
    free(replication->stream_name);
    free(replication);
}

int replication_socket(const struct replication *replication)
{
    return PQsocket(replication->conn);
}

bool replication_is_over_tcp(const struct replication *replication)
{
    int family = AF_UNIX;
    getsockopt(PQsocket(replication->conn), SOL_SOCKET, SO_DOMAIN, &family,
               &(socklen_t){sizeof family});
    return family != AF_UNIX;
}

int replication_server_pid(const struct replication *replication)
{
    return PQbackendPID(replication->conn);
}

void replication_set_limit(struct replication *replication, uint64_t limit_lsn)
{
    replication->limit_lsn = limit_lsn;
}

bool replication_is_limited(const struct replication *replication)
{
    return replication->limit_lsn != UINT64_MAX;
}

bool replication_is_held(const struct replication *replication)
{
    return replication->held != NULL;
}

static uint64_t load_number(const uint8_t *at)
{
    uint64_t big;
    memcpy(&big, at, sizeof big);
    return be64toh(big);
}

static void store_number(uint8_t *at, uint64_t value)
{
    uint64_t big = htobe64(value);
    memcpy(at, &big, sizeof big);
}

static bool stream_ended(struct replication *replication, walfan_error *error)
{
    PGresult *result = PQisBusy(replication->conn) ? NULL : PQgetResult(replication->conn);
    pg_fail(replication->conn, result, error);
    /* A publication that is missing at some point of the WAL is missing there at every try. */
    if (pg_sqlstate_is(result, "42704") && strstr(error->message, "publication")) {
        error_wrap(error, "the changes after %s cannot be decoded",
                   lsn_text(replication->received_lsn).text);
        error->code = ERROR_GAP;
        slot_gap_hint(replication->stream_name, error);
    }
    PQclear(result);
    return false;
}

static bool take_message(struct replication *replication, struct slice message, frame_sink_fn *sink,
                         void *context, struct replication_news *news, walfan_error *error)
{
    const uint8_t *data = message.data;
    if (data[0] == 'k' && message.size >= KEEPALIVE_BYTES) {
        replication->received_lsn = MAX(replication->received_lsn, load_number(data + 1));
        replication->reply_wanted |= data[17] != 0;
        bool held = replication->pgoutput && pgoutput_in_transaction(replication->pgoutput);
        *news = (struct replication_news){NEWS_PROGRESS, held ? 0 : load_number(data + 1), 0};
        return true;
    }
    if (data[0] != 'w' || message.size < DATA_HEADER_BYTES)
        return error_set(error, ERROR_FAILED, "unknown replication message of type %d", data[0]);
    *news = (struct replication_news){
        NEWS_DATA, 0, (int64_t)(load_number(data + 17) + (uint64_t)POSTGRES_EPOCH_US)};
    struct slice payload = {data + DATA_HEADER_BYTES, message.size - DATA_HEADER_BYTES};
    if (replication->pgoutput)
        return pgoutput_feed(replication->pgoutput, payload, sink, context, error);
    return sink(context, payload, error);
}

bool replication_read(struct replication *replication, frame_sink_fn *sink, void *context,
                      struct replication_news *news, walfan_error *error)
{
    *news = (struct replication_news){NEWS_NONE, 0, 0};
    char *data = replication->held;
    int size = data ? replication->held_size : PQgetCopyData(replication->conn, &data, true);
    if (size == 0) {
        if (!PQconsumeInput(replication->conn))
            return pg_fail(replication->conn, NULL, error);
        size = PQgetCopyData(replication->conn, &data, true);
    }
    if (size <= 0)
        return size == 0 || stream_ended(replication, error);
    replication->heard = true;
    /* Both kinds of message begin with an LSN, which for a commit is where it ends. */
    bool beyond =
        size >= KEEPALIVE_BYTES && load_number((uint8_t *)data + 1) > replication->limit_lsn;
    replication->held = beyond ? data : NULL;
    replication->held_size = size;
    if (beyond)
        return true;
    bool good = take_message(replication, (struct slice){(const uint8_t *)data, (size_t)size}, sink,
                             context, news, error);
    PQfreemem(data);
    return good;
}

static bool send_status(struct replication *replication, uint64_t flushed_lsn, bool ask,
                        walfan_error *error)
{
    uint8_t status[STATUS_BYTES] = {'r'};
    store_number(status + 1, MAX(replication->received_lsn, flushed_lsn));
    store_number(status + 9, flushed_lsn);
    store_number(status + 17, flushed_lsn);
    store_number(status + 25, (uint64_t)(clock_wall_us() - POSTGRES_EPOCH_US));
    status[33] = ask;
    return (PQputCopyData(replication->conn, (const char *)status, sizeof status) >= 0 &&
            PQflush(replication->conn) >= 0) ||
           pg_fail(replication->conn, NULL, error);
}

bool replication_tend(struct replication *replication, uint64_t confirmed_lsn, bool reading,
                      int64_t now_ms, walfan_error *error)
{
    if (replication->heard || !reading)
        replication->heard_ms = now_ms;
    replication->heard = false;
    int64_t silent_ms = now_ms - replication->heard_ms;
    if (silent_ms > SILENCE_LIMIT_MS)
        return error_set(error, ERROR_UNAVAILABLE, "the server has been silent for %d s",
                         SILENCE_LIMIT_MS / 1000);

    if (confirmed_lsn != replication->told_lsn ||
        now_ms - replication->status_sent_ms >= replication->status_interval_ms) {
        replication->told_lsn = confirmed_lsn;
        replication->status_sent_ms = now_ms;
        if (!send_status(replication, confirmed_lsn, silent_ms > ASK_AFTER_MS, error))
            return false;
    }
    /*
     * A server that is shutting down asks until all that it has sent is flushed, or, if we name
     * no flushed position, until all is received. Naming none lets it go and confirms nothing.
     */
    bool wanted = replication->reply_wanted;
    replication->reply_wanted = false;
    return !wanted || send_status(replication, 0, false, error);
}
