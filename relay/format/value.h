/* Values and rows as text and as JSON. Each function appends to `out`. */
#ifndef FORMAT_VALUE_H
#define FORMAT_VALUE_H

#include "base/buf.h"
#include "client/walfan.h"

/* docs/json.md describes both. */
enum value_style {
    VALUES_NATURAL,
    VALUES_TEXT
};

enum row_side {
    ROW_NEW,
    ROW_OLD,
    ROW_KEY, /* the key's columns after the change, or for a delete before it */
};

/* The built-in types that natural JSON treats specially. Their oids never change. */
enum {
    TYPE_BOOL = 16,
    TYPE_INT8 = 20,
    TYPE_INT2 = 21,
    TYPE_INT4 = 23,
    TYPE_OID = 26,
    TYPE_JSON = 114,
    TYPE_FLOAT4 = 700,
    TYPE_FLOAT8 = 701,
    TYPE_TIMESTAMP = 1114,
    TYPE_TIMESTAMPTZ = 1184,
    TYPE_JSONB = 3802,
};

/* NULL is known. */
static inline bool kind_known(walfan_kind kind)
{
    return kind != WALFAN_UNCHANGED && kind != WALFAN_NOT_LOGGED && kind != WALFAN_UNPRINTABLE;
}

static inline bool value_known(const walfan_value *value)
{
    return kind_known(walfan_value_kind(value));
}

/* As walfan_value_bytes. */
static inline struct slice value_slice(const walfan_value *value)
{
    size_t size;
    const void *data = walfan_value_bytes(value, &size);
    return (struct slice){data, size};
}

/* As walfan_value_format: what PostgreSQL prints, unquoted, and nothing for NULL. */
void value_put_text(struct buf *out, const walfan_value *value);

/* Always valid JSON on one line. A value that is not known is null, so check that first. */
void value_put_json(struct buf *out, const walfan_value *value, const walfan_column *column,
                    enum value_style style);

/* Under REPLICA IDENTITY FULL with no primary key, all columns together identify a row. */
bool row_is_its_own_key(const walfan_table *table);
const walfan_value *row_value(const walfan_event *event, enum row_side side, size_t column);

/* An object of the row's known values. The key of a table with no identity is null. */
void row_put_json(struct buf *out, const walfan_event *event, enum row_side side,
                  enum value_style style);

struct row_style {
    enum value_style values;
    const struct buf *labels; /* optional: what row_put_label makes of each column */
    bool hex_beside_raw;      /* a column that is raw in either row is hex in both */
    unsigned kinds_seen;      /* gains 1 << kind for each of the row's values */
};

/* What comes before a column's value in a row: a comma, its name and a colon. */
void row_put_label(struct buf *out, const walfan_column *column);
/* As row_put_json. */
void row_put_styled(struct buf *out, const walfan_event *event, enum row_side side,
                    struct row_style *style);
/* Whether the column has that kind in either row. */
bool row_has_kind(const walfan_event *event, size_t column, walfan_kind kind);

#endif
