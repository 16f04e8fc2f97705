/* A growing byte buffer, a view of bytes that belong to someone else, and comparisons. */
#ifndef BASE_BUF_H
#define BASE_BUF_H

#include "base/alloc.h"

struct slice {
    const uint8_t *data;
    size_t size;
};

/* All zeroes is an empty buffer. Set size to 0 to reuse one. */
struct buf {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

void buf_grow(struct buf *buf, size_t extra);
void buf_free(struct buf *buf);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);
/* Two lower-case digits a byte. */
void buf_put_hex(struct buf *buf, const void *data, size_t size);
/* The contents as a C string, good until the buffer changes. */
char *buf_text(struct buf *buf);

/* Returns room for extra more bytes. Add to size what you write there. */
static inline uint8_t *buf_reserve(struct buf *buf, size_t extra)
{
    if (__builtin_expect(buf->capacity - buf->size <= extra, 0))
        buf_grow(buf, extra);
    return buf->data + buf->size;
}

static inline void buf_put(struct buf *buf, const void *data, size_t size)
{
    if (size)
        memcpy(buf_reserve(buf, size), data, size);
    buf->size += size;
}

static inline void buf_put_byte(struct buf *buf, uint8_t byte)
{
    *buf_reserve(buf, 1) = byte;
    buf->size++;
}

static inline void buf_put_text(struct buf *buf, const char *text)
{
    buf_put(buf, text, strlen(text));
}

static inline struct slice buf_slice(const struct buf *buf)
{
    return (struct slice){buf->data, buf->size};
}

static inline struct slice slice_of_text(const char *text)
{
    return (struct slice){(const uint8_t *)text, strlen(text)};
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

#endif
