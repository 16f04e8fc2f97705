#include "source/text_encoding.h"

#include "base/map.h"
#include "base/utf8.h"

#define SQLSTATE_UNTRANSLATABLE "22P05"
#define SQLSTATE_BAD_BYTES "22021"
#define CHARACTER_BYTES_MAX 4

struct text_encoding {
    bool passes_through; /* UTF8 or SQL_ASCII: what is valid UTF-8 is taken as such */
    int id;
    char *dsn;
    PGconn *conn;
    struct map characters; /* a character's bytes, to its UTF-8 form or to "" if it has none */
};

PGresult *text_query(PGconn *conn, const char *sql, struct pg_params params, walfan_error *error)
{
    const char *name = PQparameterStatus(conn, "server_encoding");
    if (name && strcmp(name, "UTF8") == 0)
        return pg_query_often(conn, sql, params, error);

    if (!pg_run(conn, "SET client_encoding = " TEXT_UNCONVERTED, PG_NO_PARAMS, error))
        return NULL;
    PGresult *result = pg_query_often(conn, sql, params, error);
    walfan_error ignored;
    if (!pg_run(conn, "SET client_encoding = UTF8", PG_NO_PARAMS, result ? error : &ignored)) {
        PQclear(result);
        return NULL;
    }
    return result;
}

struct text_encoding *text_encoding_new(const char *name, const char *dsn)
{
    struct text_encoding *encoding = xcalloc(1, sizeof *encoding);
    encoding->passes_through = strcmp(name, "UTF8") == 0 || strcmp(name, "SQL_ASCII") == 0;
    encoding->id = pg_char_to_encoding(name);
    encoding->dsn = xstrdup(dsn ? dsn : "");
    return encoding;
}

void text_encoding_free(struct text_encoding *encoding)
{
    if (!encoding)
        return;
    char *utf8;
    for (size_t at = 0; (utf8 = map_next(&encoding->characters, &at));)
        free(utf8);
    map_free(&encoding->characters);
    PQfinish(encoding->conn);
    free(encoding->dsn);
    free(encoding);
}

/* The character in UTF-8, or "" if it has no such form. */
static char *ask_server(struct text_encoding *encoding, struct slice character, walfan_error *error)
{
    if (!encoding->conn && !(encoding->conn = pg_connect(encoding->dsn, error)))
        return NULL;
    const char *value = (const char *)character.data;
    const int size = (int)character.size;
    const int binary = 1;
    PGresult *result =
        PQexecParams(encoding->conn, "SELECT convert($1, getdatabaseencoding(), 'UTF8')", 1, NULL,
                     &value, &size, &binary, binary);
    char *utf8 = NULL;
    if (PQresultStatus(result) == PGRES_TUPLES_OK) {
        utf8 = xstrndup(PQgetvalue(result, 0, 0), (size_t)PQgetlength(result, 0, 0));
    } else if (pg_sqlstate_is(result, SQLSTATE_UNTRANSLATABLE) ||
               pg_sqlstate_is(result, SQLSTATE_BAD_BYTES)) {
        utf8 = xstrdup("");
    } else {
        pg_fail(encoding->conn, result, error);
        PQfinish(encoding->conn);
        encoding->conn = NULL;
    }
    PQclear(result);
    return utf8;
}

static const char *translate(struct text_encoding *encoding, struct slice character,
                             walfan_error *error)
{
    uint64_t key = 0;
    memcpy(&key, character.data, character.size);
    char *utf8 = map_get(&encoding->characters, key);
    if (!utf8 && (utf8 = ask_server(encoding, character, error)))
        map_put(&encoding->characters, key, utf8);
    return utf8;
}

static size_t ascii_prefix(const uint8_t *text, size_t size)
{
    size_t done = 0;
    while (done < size && text[done] < 0x80)
        done++;
    return done;
}

/* In every encoding that a database can have, a byte below 0x80 is an ASCII character. */
static enum text_form convert_characters(struct text_encoding *encoding, struct slice text,
                                         struct buf *converted, walfan_error *error)
{
    for (size_t at = 0; at < text.size;) {
        size_t size = ascii_prefix(text.data + at, text.size - at);
        if (size) {
            buf_put(converted, text.data + at, size);
        } else {
            size = (size_t)PQmblen((const char *)text.data + at, encoding->id);
            if (size > text.size - at || size > CHARACTER_BYTES_MAX)
                return TEXT_RAW;
            const char *utf8 = translate(encoding, (struct slice){text.data + at, size}, error);
            if (!utf8 || !*utf8)
                return utf8 ? TEXT_RAW : TEXT_FAILED;
            buf_put_text(converted, utf8);
        }
        at += size;
    }
    return TEXT_CONVERTED;
}

enum text_form text_convert(struct text_encoding *encoding, struct slice text,
                            struct buf *converted, walfan_error *error)
{
    if (encoding->passes_through)
        return utf8_valid(text.data, text.size) ? TEXT_UTF8 : TEXT_RAW;
    if (utf8_is_ascii(text.data, text.size))
        return TEXT_UTF8;
    size_t start = converted->size;
    enum text_form form = convert_characters(encoding, text, converted, error);
    if (form != TEXT_CONVERTED)
        converted->size = start;
    return form;
}

size_t text_clip(const struct text_encoding *encoding, const char *text, size_t limit)
{
    size_t size = 0;
    while (text[size]) {
        size_t step = (size_t)PQmblenBounded(text + size, encoding->id);
        if (size + step > limit)
            break;
        size += step;
    }
    return size;
}

char *text_name(struct text_encoding *encoding, const char *name, walfan_error *error)
{
    struct buf out = {0};
    switch (text_convert(encoding, slice_of_text(name), &out, error)) {
    case TEXT_FAILED:
        buf_free(&out);
        return NULL;
    case TEXT_UTF8:
        buf_put_text(&out, name);
        break;
    case TEXT_RAW:
        buf_put_text(&out, "\\x");
        buf_put_hex(&out, name, strlen(name));
        break;
    case TEXT_CONVERTED:
        break;
    }
    return buf_text(&out);
}
