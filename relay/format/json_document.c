/* Checks JSON text that comes from users' columns. */
#include "base/utf8.h"
#include "format/json.h"

/* Only when all of these are inlined does the scan stay in registers. */
#define SCANNER __attribute__((always_inline)) static inline

struct scan {
    const uint8_t *at;
    const uint8_t *end;
    uint8_t *to; /* where a document is copied to; it has room for all of it */
};

SCANNER int peek(const struct scan *scan)
{
    return scan->at < scan->end ? *scan->at : -1;
}

SCANNER bool skip(struct scan *scan, int byte)
{
    if (peek(scan) != byte)
        return false;
    scan->at++;
    return true;
}

SCANNER bool skip_digits(struct scan *scan)
{
    const uint8_t *start = scan->at;
    while (peek(scan) >= '0' && peek(scan) <= '9')
        scan->at++;
    return scan->at > start;
}

SCANNER bool skip_number(struct scan *scan)
{
    skip(scan, '-');
    if (!skip(scan, '0') && !skip_digits(scan))
        return false;
    if (skip(scan, '.') && !skip_digits(scan))
        return false;
    if (!skip(scan, 'e') && !skip(scan, 'E'))
        return true;
    if (!skip(scan, '+'))
        skip(scan, '-');
    return skip_digits(scan);
}

bool json_is_number(struct slice text)
{
    if (text.size == 0)
        return false;
    struct scan scan = {text.data, text.data + text.size, NULL};
    return skip_number(&scan) && scan.at == scan.end;
}

/* Reads "u" and four hex digits. Returns the code unit, or -1. */
SCANNER int read_code_unit(struct scan *scan)
{
    if (!skip(scan, 'u'))
        return -1;
    int unit = 0;
    for (int i = 0; i < 4; i++) {
        int byte = peek(scan);
        int lower = byte | 0x20;
        if (byte >= '0' && byte <= '9')
            unit = unit * 16 + byte - '0';
        else if (lower >= 'a' && lower <= 'f')
            unit = unit * 16 + lower - 'a' + 10;
        else
            return -1;
        scan->at++;
    }
    return unit;
}

SCANNER bool skip_escape(struct scan *scan)
{
    enum {
        HIGH_HALF = 0xD800,
        LOW_HALF = 0xDC00,
        HALF_MASK = 0xFC00
    };
    int byte = peek(scan);
    if (byte > 0 && strchr("\"\\/bfnrt", byte))
        return skip(scan, byte);
    int unit = read_code_unit(scan);
    if (unit < 0 || (unit & HALF_MASK) == LOW_HALF)
        return false;
    return (unit & HALF_MASK) != HIGH_HALF ||
           (skip(scan, '\\') && (read_code_unit(scan) & HALF_MASK) == LOW_HALF);
}

SCANNER bool skip_string(struct scan *scan)
{
    if (!skip(scan, '"'))
        return false;
    for (int byte; (byte = peek(scan)) >= 0x20;) {
        scan->at++;
        if (byte == '"')
            return true;
        if (byte == '\\' && !skip_escape(scan))
            return false;
    }
    return false;
}

SCANNER bool skip_word(struct scan *scan, const char *word)
{
    while (*word && skip(scan, *word))
        word++;
    return !*word;
}

SCANNER bool skip_scalar(struct scan *scan)
{
    switch (peek(scan)) {
    case '"':
        return skip_string(scan);
    case 't':
        return skip_word(scan, "true");
    case 'f':
        return skip_word(scan, "false");
    case 'n':
        return skip_word(scan, "null");
    default:
        return skip_number(scan);
    }
}

SCANNER void skip_space(struct scan *scan)
{
    for (int byte; (byte = peek(scan)) == ' ' || byte == '\n' || byte == '\t' || byte == '\r';)
        scan->at++;
}

/* Each copier also passes the white space after its token. */
SCANNER bool copy_token(struct scan *scan, bool is_name)
{
    const uint8_t *start = scan->at;
    if (!(is_name ? skip_string(scan) : skip_scalar(scan)))
        return false;
    scan->to = mempcpy(scan->to, start, (size_t)(scan->at - start));
    skip_space(scan);
    return true;
}

SCANNER bool copy_mark(struct scan *scan, uint8_t mark)
{
    if (!skip(scan, mark))
        return false;
    *scan->to++ = mark;
    skip_space(scan);
    return true;
}

static bool copy_document(struct scan *scan)
{
    uint8_t closers[JSON_MAX_DEPTH];
    size_t depth = 0;
    skip_space(scan);
    for (;;) {
        if (depth && closers[depth - 1] == '}' && !(copy_token(scan, true) && copy_mark(scan, ':')))
            return false;
        uint8_t closer = copy_mark(scan, '{') ? '}' : copy_mark(scan, '[') ? ']' : 0;
        if (closer ? depth == JSON_MAX_DEPTH : !copy_token(scan, false))
            return false;
        if (closer && !copy_mark(scan, closer)) {
            closers[depth++] = closer;
            continue;
        }
        while (depth && copy_mark(scan, closers[depth - 1]))
            depth--;
        if (depth == 0)
            return scan->at == scan->end;
        if (!copy_mark(scan, ','))
            return false;
    }
}

bool json_put_document(struct buf *out, struct slice document)
{
    if (document.size == 0 || !utf8_valid(document.data, document.size))
        return false;
    uint8_t *room = buf_reserve(out, document.size);
    struct scan scan = {document.data, document.data + document.size, room};
    if (!copy_document(&scan))
        return false;
    out->size += (size_t)(scan.to - room);
    return true;
}
