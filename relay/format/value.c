#include "format/value.h"

#include "format/array.h"
#include "format/json.h"

/* Room for the text of any value that is not text or bytes, with quotes and a zero. */
#define FIXED_TEXT_MAX 48
#define DATE_SIZE (sizeof "2026-01-01" - 1)

void value_put_text(struct buf *out, const walfan_value *value)
{
    size_t size = value_slice(value).size;
    size_t most = FIXED_TEXT_MAX + (walfan_value_kind(value) == WALFAN_TEXT ? size : 2 * size);
    out->size += walfan_value_format(value, (char *)buf_reserve(out, most), most);
}

/* Turns "2026-01-01 10:00:00+00", which ends `out` from `start` on, into RFC 3339. */
static void make_rfc3339(struct buf *out, size_t start, bool zoned)
{
    out->data[start + DATE_SIZE] = 'T';
    if (zoned) {
        out->size -= strlen("+00");
        buf_put_byte(out, 'Z');
    }
}

/* Not so for infinity, and for years before 1 or after 9999. */
static bool is_ordinary_time(struct slice text, bool zoned)
{
    size_t size = text.size - (zoned ? 3 : 0);
    if (text.size < sizeof "2026-01-01 10:00:00" - 1 || text.data[DATE_SIZE] != ' ' ||
        (zoned && memcmp(text.data + size, "+00", 3) != 0) || size <= DATE_SIZE)
        return false;
    for (size_t i = 0; i < size; i++)
        if (i != DATE_SIZE && (text.data[i] < '-' || text.data[i] > ':'))
            return false;
    return true;
}

static bool put_time(struct buf *out, struct slice text, bool zoned)
{
    if (!is_ordinary_time(text, zoned))
        return false;
    buf_put_byte(out, '"');
    buf_put(out, text.data, text.size);
    make_rfc3339(out, out->size - text.size, zoned);
    buf_put_byte(out, '"');
    return true;
}

/* Returns false, with nothing written, if JSON has nothing better for it than a string. */
static bool put_typed(struct buf *out, struct slice text, uint32_t type)
{
    switch (type) {
    case TYPE_INT2:
    case TYPE_INT4:
    case TYPE_INT8:
    case TYPE_OID:
    case TYPE_FLOAT4:
    case TYPE_FLOAT8:
        if (!json_is_number(text))
            return false;
        /* Many parsers read -0 as an integer, which has no sign. */
        if (slice_equal(text, slice_of_text("-0")))
            text = slice_of_text("-0.0");
        buf_put(out, text.data, text.size);
        return true;
    case TYPE_BOOL:
        if (text.size != 1 || (text.data[0] != 't' && text.data[0] != 'f'))
            return false;
        buf_put_text(out, text.data[0] == 't' ? "true" : "false");
        return true;
    case TYPE_JSON:
    case TYPE_JSONB:
        return json_put_document(out, text);
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return put_time(out, text, type == TYPE_TIMESTAMPTZ);
    default:
        return false;
    }
}

static bool put_elements(struct buf *out, struct array_reader *reader, uint32_t type)
{
    struct slice element;
    for (enum array_token last = ARRAY_OPEN, token;; last = token) {
        token = array_next(reader, &element);
        if (token == ARRAY_END || token == ARRAY_MALFORMED)
            return token == ARRAY_END;
        if (token != ARRAY_CLOSE && last != ARRAY_OPEN)
            buf_put_byte(out, ',');
        if (token == ARRAY_NULL)
            buf_put_text(out, "null");
        else if (token != ARRAY_ELEMENT)
            buf_put_byte(out, token == ARRAY_OPEN ? '[' : ']');
        else if (!put_typed(out, element, type))
            json_put_string(out, element.data, element.size);
    }
}

static bool put_array(struct buf *out, struct slice text, const walfan_column *column)
{
    size_t start = out->size;
    struct array_reader reader;
    array_open(&reader, text, walfan_column_delimiter(column));
    for (size_t i = 0; i < reader.bound_count; i++) {
        buf_put_text(out, i ? "," : "{\"lower_bounds\":[");
        json_put_integer(out, reader.lower_bounds[i]);
    }
    if (reader.bound_count)
        buf_put_text(out, "],\"values\":");
    bool ok = put_elements(out, &reader, walfan_column_type_oid(column));
    if (reader.bound_count)
        buf_put_byte(out, '}');
    array_close(&reader);
    if (!ok)
        out->size = start;
    return ok;
}

static void put_text_value(struct buf *out, struct slice text, const walfan_column *column,
                           enum value_style style)
{
    if (style == VALUES_NATURAL && (walfan_column_is(column, WALFAN_COLUMN_ARRAY)
                                        ? put_array(out, text, column)
                                        : put_typed(out, text, walfan_column_type_oid(column))))
        return;
    json_put_string(out, text.data, text.size);
}

static void put_fixed(struct buf *out, const walfan_value *value, walfan_kind kind,
                      enum value_style style)
{
    buf_put_byte(out, '"');
    size_t start = out->size;
    out->size +=
        walfan_value_format(value, (char *)buf_reserve(out, FIXED_TEXT_MAX), FIXED_TEXT_MAX);
    if (style == VALUES_NATURAL && (kind == WALFAN_TIMESTAMP || kind == WALFAN_TIMESTAMPTZ))
        make_rfc3339(out, start, kind == WALFAN_TIMESTAMPTZ);
    buf_put_byte(out, '"');
}

__attribute__((always_inline)) static inline void
put_value(struct buf *out, const walfan_value *value, walfan_kind kind, const walfan_column *column,
          enum value_style style)
{
    if (kind == WALFAN_TEXT) {
        put_text_value(out, value_slice(value), column, style);
    } else if (kind == WALFAN_INTEGER && style == VALUES_NATURAL) {
        json_put_integer(out, walfan_value_integer(value));
    } else if (kind == WALFAN_BOOLEAN && style == VALUES_NATURAL) {
        buf_put_text(out, walfan_value_integer(value) ? "true" : "false");
    } else if (kind == WALFAN_NULL || !kind_known(kind)) {
        buf_put_text(out, "null");
    } else if (kind == WALFAN_BINARY || kind == WALFAN_RAW) {
        struct slice bytes = value_slice(value);
        json_put_hex(out, bytes.data, bytes.size);
    } else {
        put_fixed(out, value, kind, style);
    }
}

void value_put_json(struct buf *out, const walfan_value *value, const walfan_column *column,
                    enum value_style style)
{
    put_value(out, value, walfan_value_kind(value), column, style);
}

bool row_is_its_own_key(const walfan_table *table)
{
    return walfan_table_key_count(table) == 0 &&
           walfan_table_identity(table) == WALFAN_IDENTITY_FULL;
}

const walfan_value *row_value(const walfan_event *event, enum row_side side, size_t column)
{
    return side == ROW_NEW   ? walfan_event_new(event, column)
           : side == ROW_OLD ? walfan_event_old(event, column)
                             : walfan_event_value(event, column);
}

void row_put_label(struct buf *out, const walfan_column *column)
{
    buf_put_byte(out, ',');
    json_put_text(out, walfan_column_name(column));
    buf_put_byte(out, ':');
}

void row_put_styled(struct buf *out, const walfan_event *event, enum row_side side,
                    struct row_style *style)
{
    const walfan_table *table = walfan_event_table(event);
    bool only_key = side == ROW_KEY && !row_is_its_own_key(table);
    size_t count = only_key ? walfan_table_key_count(table) : walfan_table_column_count(table);
    if (only_key && count == 0) {
        buf_put_text(out, "null");
        return;
    }
    size_t start = out->size;
    for (size_t at = 0; at < count; at++) {
        size_t i = only_key ? walfan_table_key(table, at) : at;
        const walfan_value *value = row_value(event, side, i);
        walfan_kind kind = walfan_value_kind(value);
        style->kinds_seen |= 1U << kind;
        if (!kind_known(kind))
            continue;
        const walfan_column *column = walfan_table_column(table, i);
        if (style->labels)
            buf_put(out, style->labels[i].data, style->labels[i].size);
        else
            row_put_label(out, column);
        if (style->hex_beside_raw && kind == WALFAN_TEXT && row_has_kind(event, i, WALFAN_RAW))
            json_put_hex(out, value_slice(value).data, value_slice(value).size);
        else
            put_value(out, value, kind, column, style->values);
    }
    if (out->size == start)
        buf_put_byte(out, '{');
    else
        out->data[start] = '{'; /* over the first comma */
    buf_put_byte(out, '}');
}

bool row_has_kind(const walfan_event *event, size_t column, walfan_kind kind)
{
    return walfan_value_kind(walfan_event_new(event, column)) == kind ||
           walfan_value_kind(walfan_event_old(event, column)) == kind;
}

void row_put_json(struct buf *out, const walfan_event *event, enum row_side side,
                  enum value_style style)
{
    row_put_styled(out, event, side, &(struct row_style){.values = style});
}
