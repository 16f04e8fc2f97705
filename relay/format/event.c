#include "format/event.h"

#include "base/digits.h"
#include "base/map.h"
#include "base/utf8.h"
#include "format/json.h"
#include "format/notice.h"

/* What is the same in every event of one table. */
struct table_text {
    uint64_t id;
    struct buf heading; /* the fields "schema" and "table" */
    size_t column_count;
    struct buf labels[];
};

struct event_writer {
    enum value_style style;
    struct map tables; /* by oid, so that a table that keeps changing keeps one entry */
    const struct table_text *recent;
    struct buf stamp; /* the fields "xid" and "time" of the latest event, from these two: */
    uint32_t xid;
    int64_t time_us;
};

struct event_writer *event_writer_new(enum value_style style)
{
    struct event_writer *writer = xcalloc(1, sizeof *writer);
    writer->style = style;
    return writer;
}

static void free_table_text(struct table_text *text)
{
    if (!text)
        return;
    for (size_t i = 0; i < text->column_count; i++)
        buf_free(&text->labels[i]);
    buf_free(&text->heading);
    free(text);
}

void event_writer_free(struct event_writer *writer)
{
    if (!writer)
        return;
    struct table_text *text;
    for (size_t at = 0; (text = map_next(&writer->tables, &at));)
        free_table_text(text);
    map_free(&writer->tables);
    buf_free(&writer->stamp);
    free(writer);
}

static struct table_text *make_table_text(const walfan_table *table)
{
    size_t count = walfan_table_column_count(table);
    struct table_text *text = xcalloc(1, sizeof *text + count * sizeof text->labels[0]);
    text->id = walfan_table_id(table);
    text->column_count = count;
    buf_put_text(&text->heading, ",\"schema\":");
    json_put_text(&text->heading, walfan_table_schema(table));
    buf_put_text(&text->heading, ",\"table\":");
    json_put_text(&text->heading, walfan_table_name(table));
    for (size_t i = 0; i < count; i++)
        row_put_label(&text->labels[i], walfan_table_column(table, i));
    return text;
}

/* The count guards the labels against a damaged description with another's id. */
static bool describes(const struct table_text *text, const walfan_table *table)
{
    return text && text->id == walfan_table_id(table) &&
           text->column_count == walfan_table_column_count(table);
}

static const struct table_text *text_of(struct event_writer *writer, const walfan_table *table)
{
    if (describes(writer->recent, table))
        return writer->recent;
    struct table_text *text = map_get(&writer->tables, walfan_table_oid(table));
    if (!describes(text, table)) {
        text = make_table_text(table);
        free_table_text(map_put(&writer->tables, walfan_table_oid(table), text));
    }
    writer->recent = text;
    return text;
}

static void put_column_list(struct buf *out, const char *opening, const walfan_event *event,
                            const struct table_text *text, walfan_kind kind)
{
    const char *mark = opening;
    for (size_t i = 0; i < text->column_count; i++) {
        if (kind == WALFAN_UNCHANGED ? walfan_value_kind(walfan_event_new(event, i)) == kind
                                     : row_has_kind(event, i, kind)) {
            buf_put_text(out, mark);
            json_put_text(out,
                          walfan_column_name(walfan_table_column(walfan_event_table(event), i)));
            mark = ",";
        }
    }
    if (mark != opening)
        buf_put_byte(out, ']');
}

static void put_sides(struct buf *out, const walfan_event *event, struct row_style *style)
{
    buf_put_text(out, ",\"key\":");
    row_put_styled(out, event, ROW_KEY, style);
    if (walfan_event_is(event, WALFAN_HAS_OLD)) {
        buf_put_text(out, ",\"old\":");
        row_put_styled(out, event, ROW_OLD, style);
    }
    if (walfan_event_is(event, WALFAN_HAS_NEW)) {
        buf_put_text(out, ",\"new\":");
        row_put_styled(out, event, ROW_NEW, style);
    }
}

static void put_rows(struct event_writer *writer, struct buf *out, const walfan_event *event,
                     const struct table_text *text)
{
    struct row_style style = {.values = writer->style, .labels = text->labels};
    size_t start = out->size;
    put_sides(out, event, &style);
    bool has_raw = style.kinds_seen & 1U << WALFAN_RAW;
    if (has_raw) {
        /* One list serves both rows, so a listed column must be hex in both. */
        out->size = start;
        style.hex_beside_raw = true;
        put_sides(out, event, &style);
    }
    if (style.kinds_seen & 1U << WALFAN_UNCHANGED)
        put_column_list(out, ",\"unchanged\":[", event, text, WALFAN_UNCHANGED);
    if (has_raw)
        put_column_list(out, ",\"raw\":[", event, text, WALFAN_RAW);
    if (style.kinds_seen & 1U << WALFAN_UNPRINTABLE)
        put_column_list(out, ",\"unprintable\":[", event, text, WALFAN_UNPRINTABLE);
}

static void put_message(struct buf *out, const walfan_event *event)
{
    buf_put_text(out, ",\"prefix\":");
    json_put_text(out, walfan_event_prefix(event));
    buf_put_text(out, ",\"content\":");
    struct slice content = value_slice(walfan_event_content(event));
    if (content.size == 0 || utf8_valid(content.data, content.size)) {
        json_put_string(out, content.data, content.size);
    } else {
        json_put_hex(out, content.data, content.size);
        buf_put_text(out, ",\"raw\":[\"content\"]");
    }
}

static void put_flag(struct buf *out, const char *name, const walfan_event *event,
                     walfan_event_flag flag)
{
    buf_printf(out, ",\"%s\":%s", name, walfan_event_is(event, flag) ? "true" : "false");
}

static void put_opening(struct buf *out, const walfan_event *event)
{
    walfan_position position = walfan_event_position(event);
    buf_put_text(out, "{\"pos\":\"");
    char *room = (char *)buf_reserve(out, (size_t)2 * DIGITS_MAX);
    char *end = digits_lsn(room, position.lsn);
    *end++ = ':';
    out->size += (size_t)(digits_unsigned(end, position.ordinal) - room);
    buf_put_text(out, "\",\"op\":\"");
    buf_put_text(out, walfan_op_name(walfan_event_op(event)));
    buf_put_byte(out, '"');
}

static void put_transaction(struct event_writer *writer, struct buf *out,
                            const walfan_transaction *transaction)
{
    struct buf *stamp = &writer->stamp;
    uint32_t xid = walfan_transaction_xid(transaction);
    int64_t time_us = walfan_transaction_time(transaction);
    if (!stamp->size || xid != writer->xid || time_us != writer->time_us) {
        writer->xid = xid;
        writer->time_us = time_us;
        stamp->size = 0;
        buf_put_text(stamp, ",\"xid\":");
        json_put_integer(stamp, xid);
        buf_put_text(stamp, ",\"time\":");
        json_put_time(stamp, time_us);
    }
    buf_put(out, stamp->data, stamp->size);
    const char *origin = walfan_transaction_origin(transaction);
    if (*origin) {
        buf_put_text(out, ",\"origin\":");
        json_put_text(out, origin);
    }
}

static void put_table_event(struct event_writer *writer, struct buf *out, const walfan_event *event)
{
    const struct table_text *text = text_of(writer, walfan_event_table(event));
    buf_put(out, text->heading.data, text->heading.size);
    put_transaction(writer, out, walfan_event_transaction(event));
    switch (walfan_event_op(event)) {
    case WALFAN_INSERT:
    case WALFAN_UPDATE:
    case WALFAN_DELETE:
    case WALFAN_READ:
        put_rows(writer, out, event, text);
        break;
    case WALFAN_TRUNCATE:
        put_flag(out, "cascade", event, WALFAN_CASCADE);
        put_flag(out, "restart_identity", event, WALFAN_RESTART_IDENTITY);
        break;
    case WALFAN_SNAPSHOT_BEGIN:
        put_flag(out, "whole_table", event, WALFAN_WHOLE_TABLE);
        break;
    case WALFAN_SNAPSHOT_END:
        put_flag(out, "cancelled", event, WALFAN_CANCELLED);
        break;
    case WALFAN_SCHEMA:
        notice_put_fields(out, event, writer->style);
        break;
    default:
        break;
    }
}

void event_put_json(struct event_writer *writer, struct buf *out, const walfan_event *event)
{
    put_opening(out, event);
    if (walfan_event_table(event)) {
        put_table_event(writer, out, event);
    } else {
        put_transaction(writer, out, walfan_event_transaction(event));
        put_message(out, event);
    }
    if (walfan_event_is(event, WALFAN_LAST))
        buf_put_text(out, ",\"last\":true");
    buf_put_byte(out, '}');
}
