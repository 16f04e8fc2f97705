#include "source/pg.h"

#include <inttypes.h>
#include <libpq-events.h>
#include <stdio.h>

#include "base/conninfo.h"
#include "base/hash.h"
#include "base/logger.h"
#include "base/map.h"
#include "base/position.h"

/*
 * Set through pg_settings, which skips those that an older server lacks. A commit that waited for
 * a synchronous standby could be waiting for this very relay.
 */
static const char settings_sql[] =
    "SET search_path = pg_catalog;"
    "SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES"
    " ('DateStyle', 'ISO, MDY'), ('TimeZone', 'UTC'), ('IntervalStyle', 'postgres'),"
    " ('bytea_output', 'hex'), ('extra_float_digits', '1'), ('lc_monetary', 'C'),"
    " ('quote_all_identifiers', 'off'), ('standard_conforming_strings', 'on'),"
    " ('statement_timeout', '0'), ('transaction_timeout', '0'), ('idle_session_timeout', '0'),"
    " ('idle_in_transaction_session_timeout', '0'), ('synchronous_commit', 'local'),"
    " ('default_transaction_isolation', 'read committed'), ('jit', 'off')"
    ") AS wanted (name, value) USING (name)";

/* libpq's own complaints quote the text, which may hold a password. */
static bool check_dsn(const char *dsn, walfan_error *error)
{
    bool good = !conninfo_resembles_uri(dsn);
    if (conninfo_has_parts(dsn)) {
        PQconninfoOption *options = PQconninfoParse(dsn, NULL);
        good = options != NULL;
        for (const PQconninfoOption *option = options; good && option->keyword; option++)
            good = *option->dispchar == '*' ||
                   !conninfo_holds_stray_text(option->keyword, option->val);
        PQconninfoFree(options);
    }
    if (good)
        return true;
    error_set(error, ERROR_INVALID, "invalid connection string");
    return error_hint(error, "Write it as \"host=HOST port=5432 dbname=DB user=USER\" or as "
                             "postgresql://USER@HOST:5432/DB, with any special characters of a "
                             "password percent-encoded.");
}

static void log_notice(void *context, const char *message)
{
    (void)context;
    logger_debug("server says: %.*s", (int)strcspn(message, "\n"), message);
}

static PGconn *connect_as(const char *dsn, const char *replication, walfan_error *error)
{
    dsn = dsn ? dsn : "";
    if (!check_dsn(dsn, error))
        return NULL;

    /* The DSN overrides what comes before it, and not what comes after. */
    const char *const settings[][2] = {
        {"fallback_application_name", "walfan"},
        {"connect_timeout", getenv("PGCONNECT_TIMEOUT") ? NULL : "10"},
        {"keepalives_idle", "10"},
        {"keepalives_interval", "5"},
        {"keepalives_count", "4"},
        {"tcp_user_timeout", "30000"},
        {"dbname", dsn},
        {"replication", replication},
        {"client_encoding", "UTF8"},
    };
    const char *keys[COUNT_OF(settings) + 1] = {0};
    const char *values[COUNT_OF(settings) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        keys[i] = settings[i][0];
        values[i] = settings[i][1];
    }

    PGconn *conn = PQconnectdbParams(keys, values, true);
    if (PQstatus(conn) != CONNECTION_OK) {
        pg_fail(conn, NULL, error);
        error_wrap(error, "cannot connect to PostgreSQL");
        error_hint(error, "Check the connection string or the PG* variables, and that the server "
                          "is running and admits this role.");
    } else {
        PQsetNoticeProcessor(conn, log_notice, NULL);
        if (pg_run(conn, settings_sql, PG_NO_PARAMS, error))
            return conn;
    }
    PQfinish(conn);
    return NULL;
}

PGconn *pg_connect(const char *dsn, walfan_error *error)
{
    return connect_as(dsn, "false", error);
}

PGconn *pg_connect_replication(const char *dsn, walfan_error *error)
{
    return connect_as(dsn, "database", error);
}

static enum error_code code_for(const char *sqlstate)
{
    /* Connections, rollbacks, resources, shutdowns, objects in use, locks, read-only servers. */
    static const char *const passing[] = {"08", "40", "53", "57", "55006", "55P03", "25006"};
    if (!sqlstate)
        return ERROR_UNAVAILABLE;
    for (size_t i = 0; i < COUNT_OF(passing); i++)
        if (starts_with(sqlstate, passing[i]))
            return ERROR_UNAVAILABLE;
    return strcmp(sqlstate, "42501") == 0 ? ERROR_DENIED : ERROR_FAILED;
}

bool pg_fail(PGconn *conn, const PGresult *result, walfan_error *error)
{
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
    if (!message)
        message = *PQerrorMessage(conn) ? PQerrorMessage(conn) : "the server ended the command";
    error_set(error, code_for(PQresultErrorField(result, PG_DIAG_SQLSTATE)), "%.*s",
              (int)strcspn(message, "\n"), message);
    return error_hint(error, "%s%s%s", detail ? detail : "", detail && hint ? " " : "",
                      hint ? hint : "");
}

bool pg_sqlstate_is(const PGresult *result, const char *sqlstate)
{
    const char *found = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    return found && strcmp(found, sqlstate) == 0;
}

static PGresult *checked(PGconn *conn, PGresult *result, walfan_error *error)
{
    ExecStatusType status = PQresultStatus(result);
    if (status != PGRES_FATAL_ERROR && status != PGRES_BAD_RESPONSE)
        return result;
    pg_fail(conn, result, error);
    PQclear(result);
    return NULL;
}

PGresult *pg_query(PGconn *conn, const char *sql, struct pg_params params, walfan_error *error)
{
    return checked(conn,
                   params.count
                       ? PQexecParams(conn, sql, params.count, NULL, params.values, NULL, NULL, 0)
                       : PQexec(conn, sql),
                   error);
}

/* A connection's instance data is the set of the statements that it has prepared. */
static int forget_prepared(PGEventId event, void *details, void *unused)
{
    (void)unused;
    struct map *prepared =
        event == PGEVT_CONNDESTROY
            ? PQinstanceData(((PGEventConnDestroy *)details)->conn, forget_prepared)
            : NULL;
    if (prepared)
        map_free(prepared);
    free(prepared);
    return true;
}

PGresult *pg_query_often(PGconn *conn, const char *sql, struct pg_params params,
                         walfan_error *error)
{
    struct map *prepared = PQinstanceData(conn, forget_prepared);
    if (!prepared) {
        prepared = xcalloc(1, sizeof *prepared);
        ASSERT(PQregisterEventProc(conn, forget_prepared, "walfan", NULL) &&
               PQsetInstanceData(conn, forget_prepared, prepared));
    }
    uint64_t hash = hash_bytes(0, sql, strlen(sql));
    struct pg_number name = pg_number((int64_t)hash);
    if (!map_get(prepared, hash)) {
        PGresult *result = checked(conn, PQprepare(conn, name.text, sql, 0, NULL), error);
        if (!result)
            return NULL;
        PQclear(result);
        map_put(prepared, hash, conn);
    }
    return checked(
        conn, PQexecPrepared(conn, name.text, params.count, params.values, NULL, NULL, 0), error);
}

bool pg_run(PGconn *conn, const char *sql, struct pg_params params, walfan_error *error)
{
    PGresult *result = pg_query(conn, sql, params, error);
    bool done = result != NULL;
    PQclear(result);
    return done;
}

char *pg_text(PGconn *conn, const char *sql, struct pg_params params, walfan_error *error)
{
    PGresult *result = pg_query(conn, sql, params, error);
    if (!result)
        return NULL;
    char *text = xstrdup(PQntuples(result) && PQnfields(result) ? PQgetvalue(result, 0, 0) : "");
    PQclear(result);
    return text;
}

bool pg_get_bool(const PGresult *result, int row, int column)
{
    return PQgetvalue(result, row, column)[0] == 't';
}

uint64_t pg_get_number(const PGresult *result, int row, int column)
{
    return strtoull(PQgetvalue(result, row, column), NULL, 10);
}

uint64_t pg_get_lsn(const PGresult *result, int row, int column)
{
    uint64_t lsn;
    return lsn_parse(PQgetvalue(result, row, column), &lsn) ? lsn : 0;
}

struct pg_number pg_number(int64_t value)
{
    struct pg_number number;
    snprintf(number.text, sizeof number.text, "%" PRId64, value);
    return number;
}

/* Backslashes are ordinary characters, since every connection has standard_conforming_strings. */
void pg_put_literal(struct buf *out, const char *text)
{
    buf_put_byte(out, '\'');
    for (; *text; text++) {
        if (*text == '\'')
            buf_put_byte(out, '\'');
        buf_put_byte(out, *text);
    }
    buf_put_byte(out, '\'');
}
