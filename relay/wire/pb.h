/*
 * The protobuf wire format, for the row path. Everything else goes through protobuf-c, and
 * pb_test.c holds the two equal.
 */
#ifndef WIRE_PB_H
#define WIRE_PB_H

#include <endian.h>

#include "base/buf.h"

enum pb_type {
    PB_VARINT = 0,
    PB_FIXED64 = 1,
    PB_BYTES = 2,
    PB_FIXED32 = 5,
};

#define PB_TAG(number, type) ((uint32_t)(number) << 3 | (type))
#define PB_VARINT_MAX 10

/* Only when all of reading is inlined do the reader and the field stay in registers. */
#define PB_INLINE __attribute__((always_inline)) static inline

/* Reading stops at the end or at the first malformed field, and `bad` tells which it was. */
struct pb_reader {
    const uint8_t *at;
    const uint8_t *end;
    bool bad;
};

struct pb_field {
    uint32_t tag;
    uint64_t number;    /* unless it is PB_BYTES */
    struct slice bytes; /* PB_BYTES */
};

static inline struct pb_reader pb_reader(struct slice message)
{
    return (struct pb_reader){message.data,
                              message.size ? message.data + message.size : message.data, false};
}

PB_INLINE bool pb_read_varint(struct pb_reader *reader, uint64_t *value)
{
    if (__builtin_expect(reader->at < reader->end && *reader->at < 0x80, 1)) {
        *value = *reader->at++;
        return true;
    }
    *value = 0;
    for (int shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
        uint8_t byte = *reader->at++;
        *value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static inline bool pb_read_fixed(struct pb_reader *reader, size_t size, uint64_t *value)
{
    if ((size_t)(reader->end - reader->at) < size)
        return false;
    uint64_t little = 0;
    memcpy(&little, reader->at, size);
    *value = le64toh(little);
    reader->at += size;
    return true;
}

PB_INLINE bool pb_read_payload(struct pb_reader *reader, struct pb_field *field)
{
    switch (field->tag & 7) {
    case PB_VARINT:
        return pb_read_varint(reader, &field->number);
    case PB_FIXED64:
        return pb_read_fixed(reader, 8, &field->number);
    case PB_FIXED32:
        return pb_read_fixed(reader, 4, &field->number);
    case PB_BYTES:
        if (!pb_read_varint(reader, &field->number) ||
            field->number > (size_t)(reader->end - reader->at))
            return false;
        field->bytes = (struct slice){reader->at, field->number};
        reader->at += field->number;
        return true;
    default:
        return false;
    }
}

PB_INLINE bool pb_next(struct pb_reader *reader, struct pb_field *field)
{
    if (reader->at == reader->end)
        return false;
    uint64_t tag;
    *field = (struct pb_field){0};
    if (pb_read_varint(reader, &tag) && tag >= 8 && tag <= UINT32_MAX) {
        field->tag = (uint32_t)tag;
        if (pb_read_payload(reader, field))
            return true;
    }
    reader->at = reader->end;
    reader->bad = true;
    return false;
}

/* A shortcut: takes the next field if it has this PB_BYTES tag, and a header of two bytes. */
PB_INLINE bool pb_next_short(struct pb_reader *reader, uint32_t tag, struct slice *bytes)
{
    const uint8_t *at = reader->at;
    if (reader->end - at < 2 || at[0] != tag || (at[0] | at[1]) >= 0x80 ||
        at[1] > reader->end - at - 2)
        return false;
    *bytes = (struct slice){at + 2, at[1]};
    reader->at += 2 + at[1];
    return true;
}

static inline uint64_t pb_zigzag(int64_t value)
{
    return (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0);
}

static inline int64_t pb_unzigzag(uint64_t value)
{
    return (int64_t)(value >> 1 ^ (0 - (value & 1)));
}

static inline size_t pb_varint_size(uint64_t value)
{
    return value < 0x80 ? 1 : (size_t)(63 - __builtin_clzll(value)) / 7 + 1;
}

/* Returns the end of what it wrote. */
static inline uint8_t *pb_write_varint(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

/* The writers take a tag made by PB_TAG, and write the field even if its value is zero. */
static inline void pb_put_varint(struct buf *out, uint32_t tag, uint64_t value)
{
    uint8_t *at = buf_reserve(out, (size_t)2 * PB_VARINT_MAX);
    out->size = (size_t)(pb_write_varint(pb_write_varint(at, tag), value) - out->data);
}

static inline void pb_put_fixed64(struct buf *out, uint32_t tag, uint64_t value)
{
    uint64_t little = htole64(value);
    uint8_t *at = pb_write_varint(buf_reserve(out, PB_VARINT_MAX + sizeof little), tag);
    memcpy(at, &little, sizeof little);
    out->size = (size_t)(at + sizeof little - out->data);
}

static inline void pb_put_bytes(struct buf *out, uint32_t tag, struct slice bytes)
{
    pb_put_varint(out, tag, bytes.size);
    buf_put(out, bytes.data, bytes.size);
}

/* These two write a nested message, as the field `outer`, whose only field is `inner`. */
PB_INLINE void pb_put_wrapped_varint(struct buf *out, uint32_t outer, uint32_t inner,
                                     uint64_t value)
{
    uint8_t *size = pb_write_varint(buf_reserve(out, (size_t)3 * PB_VARINT_MAX), outer);
    uint8_t *end = pb_write_varint(pb_write_varint(size + 1, inner), value);
    *size = (uint8_t)(end - size - 1);
    out->size = (size_t)(end - out->data);
}

PB_INLINE void pb_put_wrapped_bytes(struct buf *out, uint32_t outer, uint32_t inner,
                                    struct slice bytes)
{
    uint8_t *at = pb_write_varint(buf_reserve(out, (size_t)4 * PB_VARINT_MAX + bytes.size), outer);
    at = pb_write_varint(at, pb_varint_size(inner) + pb_varint_size(bytes.size) + bytes.size);
    at = pb_write_varint(pb_write_varint(at, inner), bytes.size);
    out->size = (size_t)(at + bytes.size - out->data);
    if (bytes.size)
        memcpy(at, bytes.data, bytes.size);
}

/* Opens a nested message whose size is not known yet. Give the result to pb_end. */
static inline size_t pb_begin(struct buf *out, uint32_t tag)
{
    pb_put_varint(out, tag, 0);
    return out->size;
}

static inline void pb_end(struct buf *out, size_t start)
{
    size_t size = out->size - start;
    size_t extra = pb_varint_size(size) - 1;
    if (extra) {
        buf_reserve(out, extra);
        memmove(out->data + start + extra, out->data + start, size);
        out->size += extra;
    }
    pb_write_varint(out->data + start - 1, size);
}

#endif
