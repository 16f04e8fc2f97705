#include "source/text_event.h"

#include "base/utf8.h"
#include "wire/tags.h"

/* A value this small takes no more room than a reference to it. */
#define ALWAYS_INLINE_BYTES 16

struct large_value {
    const uint8_t *text; /* the cell that it came from */
    uint64_t offset;
    struct text_bytes bytes;
    struct buf converted;
};

struct text_writer {
    struct text_encoding *encoding;
    struct buf event;
    struct buf converted;

    struct large_value *large;
    size_t large_count;
    size_t large_capacity;
    uint64_t overflow_size;

    /* How far text_next_part has come. */
    size_t next_large;
    uint64_t next_offset;
    struct buf part;
};

struct text_writer *text_writer_new(struct text_encoding *encoding)
{
    struct text_writer *writer = xcalloc(1, sizeof *writer);
    writer->encoding = encoding;
    return writer;
}

static void drop_overflow(struct text_writer *writer)
{
    for (size_t i = 0; i < writer->large_count; i++)
        buf_free(&writer->large[i].converted);
    writer->large_count = writer->next_large = 0;
    writer->overflow_size = writer->next_offset = 0;
}

void text_writer_free(struct text_writer *writer)
{
    if (!writer)
        return;
    drop_overflow(writer);
    free(writer->large);
    buf_free(&writer->event);
    buf_free(&writer->converted);
    buf_free(&writer->part);
    free(writer);
}

/* A value that fills both rows goes into the overflow once. */
static const struct large_value *set_aside(struct text_writer *writer, struct slice text,
                                           const struct text_bytes *bytes)
{
    for (size_t i = 0; i < writer->large_count; i++)
        if (writer->large[i].text == text.data && writer->large[i].bytes.size == bytes->size)
            return &writer->large[i];
    writer->large =
        xgrow(writer->large, writer->large_count, &writer->large_capacity, sizeof *writer->large);
    struct large_value *large = &writer->large[writer->large_count++];
    *large = (struct large_value){text.data, writer->overflow_size, *bytes, writer->converted};
    writer->converted = (struct buf){0};
    writer->overflow_size += bytes->size;
    return large;
}

static void put_large(struct buf *out, uint32_t tag, const struct large_value *large)
{
    size_t value = pb_begin(out, tag);
    size_t reference = pb_begin(out, VALUE_LARGE);
    pb_put_varint(out, LARGE_KIND, large->bytes.kind);
    if (large->offset)
        pb_put_varint(out, LARGE_OFFSET, large->offset);
    pb_put_varint(out, LARGE_SIZE, large->bytes.size);
    pb_end(out, reference);
    pb_end(out, value);
}

static bool fits_inline(const struct text_writer *writer, size_t size)
{
    return writer->event.size + size <= EVENT_INLINE_BYTES || size <= ALWAYS_INLINE_BYTES;
}

static bool put_bytes(struct text_writer *writer, uint32_t tag, enum text_kind kind,
                      struct slice text, walfan_error *error)
{
    struct text_bytes bytes;
    writer->converted.size = 0;
    if (!text_bytes_of(kind, text, writer->encoding, &writer->converted, &bytes, error))
        return false;
    if (fits_inline(writer, bytes.size))
        text_put_bytes(&writer->event, tag, &bytes);
    else
        put_large(&writer->event, tag, set_aside(writer, text, &bytes));
    return true;
}

static inline bool put_cell(struct text_writer *writer, uint32_t tag, enum text_kind kind,
                            const struct text_cell *cell, walfan_error *error)
{
    struct buf *out = &writer->event;
    struct slice text = cell->text;
    if (cell->absent)
        pb_put_wrapped_varint(out, tag, VALUE_ABSENT, cell->absent);
    /* Most text is ASCII, which is the same in every encoding. */
    else if (kind == TEXT_KIND_TEXT && fits_inline(writer, text.size) &&
             utf8_is_ascii(text.data, text.size))
        pb_put_wrapped_bytes(out, tag, VALUE_TEXT, text);
    else if (!text_put_fixed(out, tag, kind, text))
        return put_bytes(writer, tag, kind, text, error);
    return true;
}

static bool put_rows(struct text_writer *writer, const struct text_event *event,
                     walfan_error *error)
{
    const struct text_cell *old_row = event->old_row;
    for (size_t i = 0; event->new_row && i < event->column_count; i++) {
        const struct text_cell *cell = &event->new_row[i];
        if (cell->absent == WALFAN__V1__ABSENT__ABSENT_UNCHANGED && old_row && !old_row[i].absent)
            cell = &old_row[i];
        if (!put_cell(writer, EVENT_NEW_ROW, event->kinds[i], cell, error))
            return false;
    }
    for (size_t i = 0; old_row && i < event->column_count; i++)
        if (!put_cell(writer, EVENT_OLD_ROW, event->kinds[i], &old_row[i], error))
            return false;
    return true;
}

static bool put_message(struct text_writer *writer, const struct text_event *event,
                        walfan_error *error)
{
    if (*event->prefix)
        pb_put_bytes(&writer->event, EVENT_PREFIX, slice_of_text(event->prefix));
    return put_bytes(writer, EVENT_CONTENT, TEXT_KIND_BYTES, event->content, error);
}

/* The size is known only after the values, and its field belongs before them. */
static void insert_overflow_size(struct text_writer *writer, size_t at)
{
    struct buf *out = &writer->event;
    uint8_t field[2 * PB_VARINT_MAX];
    uint8_t *end = pb_write_varint(field, EVENT_OVERFLOW_SIZE);
    size_t size = (size_t)(pb_write_varint(end, writer->overflow_size) - field);
    buf_reserve(out, size);
    memmove(out->data + at + size, out->data + at, out->size - at);
    memcpy(out->data + at, field, size);
    out->size += size;
}

bool text_write_event(struct text_writer *writer, const struct text_event *event,
                      struct slice *encoded, walfan_error *error)
{
    struct buf *out = &writer->event;
    drop_overflow(writer);
    out->size = 0;
    if (event->ordinal)
        pb_put_varint(out, EVENT_ORDINAL, event->ordinal);
    pb_put_varint(out, EVENT_OP, event->op);
    if (event->table_id)
        pb_put_fixed64(out, EVENT_TABLE, event->table_id);
    size_t header_size = out->size;

    if (!put_rows(writer, event, error))
        return false;
    if (event->cascade)
        pb_put_varint(out, EVENT_CASCADE, true);
    if (event->restart_identity)
        pb_put_varint(out, EVENT_RESTART_IDENTITY, true);
    if (event->prefix && !put_message(writer, event, error))
        return false;

    if (writer->overflow_size)
        insert_overflow_size(writer, header_size);
    *encoded = buf_slice(out);
    return true;
}

bool text_next_part(struct text_writer *writer, uint64_t *offset, struct slice *data)
{
    writer->part.size = 0;
    *offset = writer->next_offset;
    while (writer->next_large < writer->large_count && writer->part.size < PART_BYTES) {
        const struct large_value *large = &writer->large[writer->next_large];
        size_t done = writer->next_offset - large->offset;
        size_t size = MIN(large->bytes.size - done, PART_BYTES - writer->part.size);
        text_copy_bytes(&writer->part, &large->bytes, done, size);
        writer->next_offset += size;
        writer->next_large += done + size == large->bytes.size;
    }
    *data = buf_slice(&writer->part);
    return data->size > 0;
}
