#include "base/utf8.h"

/* The size of the multi-byte character at the start, or 0 if it is invalid. */
static size_t character_size(const uint8_t *at, size_t left)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (at[0] < 0xC0 || at[0] >= 0xF8)
        return 0;
    size_t size = 2 + (at[0] >= 0xE0) + (at[0] >= 0xF0);
    if (size > left)
        return 0;
    uint32_t code = at[0] & (0x7FU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3FU);
    }
    bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code < least[size] || code > 0x10FFFF || surrogate ? 0 : size;
}

size_t utf8_valid_prefix(const void *data, size_t size)
{
    const uint8_t *bytes = data;
    size_t done = 0;
    while (done < size) {
        uint64_t word;
        if (size - done >= sizeof word) {
            memcpy(&word, bytes + done, sizeof word);
            if (!(word & 0x8080808080808080U)) {
                done += sizeof word;
                continue;
            }
        }
        size_t step = bytes[done] < 0x80 ? 1 : character_size(bytes + done, size - done);
        if (!step)
            break;
        done += step;
    }
    return done;
}

void utf8_scrub(char *text)
{
    size_t size = strlen(text);
    for (size_t at = 0; (at += utf8_valid_prefix(text + at, size - at)) < size;)
        text[at] = '?';
}
