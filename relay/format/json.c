#include "format/json.h"

#include "base/digits.h"
#include "base/utf8.h"

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

static bool is_plain(uint8_t byte)
{
    return byte >= 0x20 && byte < 0x80 && byte != '"' && byte != '\\';
}

/* Subtracting sets the top bit of a byte that was lower, and `word` has it for non-ASCII. */
static bool all_plain(uint64_t word)
{
    uint64_t control = word - EACH_BYTE(0x20);
    uint64_t quote = (word ^ EACH_BYTE('"')) - EACH_BYTE(1);
    uint64_t backslash = (word ^ EACH_BYTE('\\')) - EACH_BYTE(1);
    return ((word | control | quote | backslash) & EACH_BYTE(0x80)) == 0;
}

/* Copies up to the first byte that needs a closer look, and returns how far that is. */
static size_t copy_plain(uint8_t *to, const uint8_t *from, size_t size)
{
    size_t done = 0;
    uint64_t word;
    for (; size - done >= sizeof word; done += sizeof word) {
        memcpy(&word, from + done, sizeof word);
        if (!all_plain(word))
            break;
        memcpy(to + done, &word, sizeof word);
    }
    /* The rest may be less than a word, which can then overlap the one before. */
    if (done && size - done < sizeof word) {
        memcpy(&word, from + size - sizeof word, sizeof word);
        if (all_plain(word)) {
            memcpy(to + size - sizeof word, &word, sizeof word);
            return size;
        }
    }
    for (; done < size && is_plain(from[done]); done++)
        to[done] = from[done];
    return done;
}

static void put_escape(struct buf *out, uint8_t byte)
{
    static const char letters['\\' + 1] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                           ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\'};
    buf_put_byte(out, '\\');
    if (letters[byte]) {
        buf_put_byte(out, (uint8_t)letters[byte]);
    } else {
        buf_put_text(out, "u00");
        buf_put_hex(out, &byte, 1);
    }
}

/* Takes a run of bytes beyond ASCII, or one bad byte, and returns how many it took. */
static size_t put_wide(struct buf *out, const uint8_t *text, size_t size)
{
    enum {
        LONGEST_RUN = 256
    }; /* so that a long run of bad bytes is not read again and again */
    size_t run = 1;
    while (run < MIN(size, LONGEST_RUN) && text[run] >= 0x80)
        run++;
    size_t valid = utf8_valid_prefix(text, run);
    if (valid)
        buf_put(out, text, valid);
    else
        buf_put_text(out, "\xEF\xBF\xBD");
    return MAX(valid, 1);
}

void json_put_string(struct buf *out, const void *data, size_t size)
{
    const uint8_t *text = data;
    buf_put_byte(out, '"');
    for (size_t at = 0; at < size;) {
        size_t plain = copy_plain(buf_reserve(out, size - at), text + at, size - at);
        out->size += plain;
        at += plain;
        if (at < size && text[at] < 0x80)
            put_escape(out, text[at++]);
        else if (at < size)
            at += put_wide(out, text + at, size - at);
    }
    buf_put_byte(out, '"');
}

void json_put_text(struct buf *out, const char *text)
{
    json_put_string(out, text, strlen(text));
}

void json_put_hex(struct buf *out, const void *data, size_t size)
{
    buf_put_text(out, "\"\\\\x");
    buf_put_hex(out, data, size);
    buf_put_byte(out, '"');
}

void json_put_integer(struct buf *out, int64_t number)
{
    char *room = (char *)buf_reserve(out, DIGITS_MAX);
    out->size += (size_t)(digits_signed(room, number) - room);
}

void json_put_time(struct buf *out, int64_t time_us)
{
    buf_put_byte(out, '"');
    char *room = (char *)buf_reserve(out, DIGITS_MAX);
    char *end = digits_time(room, MIN(MAX(time_us, FIRST_TIME_US), LAST_TIME_US), 'T', false);
    out->size += (size_t)(end - room);
    buf_put_text(out, "Z\"");
}
