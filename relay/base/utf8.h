/* UTF-8 as RFC 3629 has it: no overlong forms, no surrogates, nothing past U+10FFFF. */
#ifndef BASE_UTF8_H
#define BASE_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline bool utf8_is_ascii(const void *data, size_t size)
{
    const uint8_t *bytes = data;
    uint64_t seen = 0;
    uint64_t word;
    if (size < sizeof word) {
        for (size_t i = 0; i < size; i++)
            seen |= bytes[i];
    } else {
        /* The last word may overlap the one before. */
        memcpy(&seen, bytes + size - sizeof word, sizeof word);
        for (size_t i = 0; i < size - sizeof word; i += sizeof word) {
            memcpy(&word, bytes + i, sizeof word);
            seen |= word;
        }
    }
    return !(seen & UINT64_C(0x8080808080808080));
}

/* The size of the longest valid beginning. */
size_t utf8_valid_prefix(const void *data, size_t size);

static inline bool utf8_valid(const void *data, size_t size)
{
    return utf8_is_ascii(data, size) || utf8_valid_prefix(data, size) == size;
}

/* Overwrites each invalid byte with '?'. For messages only, never for users' data. */
void utf8_scrub(char *text);

#endif
