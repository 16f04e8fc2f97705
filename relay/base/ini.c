#include "base/ini.h"

#include <ctype.h>
#include <iconv.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-. \t"

/* With the no-break space and the zero-width space, which come with text pasted from a page. */
static const char *const blanks[] = {" ",   "\t", "\xC2\xA0", "\xE2\x80\x8B", BYTE_ORDER_MARK,
                                     "\x1A"};

static const struct quotes {
    const char *open;
    const char *close;
} quote_pairs[] = {{"\"", "\""}, {"'", "'"}, {"“", "”"}, {"‘", "’"}};

static size_t blank_size(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(blanks); i++)
        if (starts_with(text, blanks[i]))
            return strlen(blanks[i]);
    return 0;
}

static char *skip_blanks(char *text)
{
    for (size_t size; (size = blank_size(text));)
        text += size;
    return text;
}

static char *trim(char *text)
{
    text = skip_blanks(text);
    char *end = text;
    for (char *at = text; *at; at = skip_blanks(at))
        end = ++at;
    *end = '\0';
    return text;
}

static bool ends_line(const char *text)
{
    return *text == '\0' || *text == '#' || *text == ';';
}

static void fold_name(char *name)
{
    char *out = name;
    bool gap = false;
    for (const char *at = name; *at; at++) {
        if (strchr("_-. \t", *at)) {
            gap = out > name;
            continue;
        }
        if (gap)
            *out++ = '-';
        gap = false;
        *out++ = (char)tolower((unsigned char)*at);
    }
    *out = '\0';
}

/* A comment follows a blank and is outside quotes, so a DSN's password='a #b' stays whole. */
static void cut_comment(char *value)
{
    char quote = 0;
    for (char *at = value; *at; at++) {
        if (quote && *at == '\\' && at[1]) {
            at++;
        } else if (quote) {
            quote = (char)(*at == quote ? 0 : quote);
        } else if ((*at == '"' || *at == '\'') && strchr(at + 1, *at)) {
            quote = *at;
        } else if (blank_size(at) && ends_line(at + blank_size(at))) {
            *at = '\0';
            return;
        }
    }
}

/* Only quotes around the whole value are ours. Those in "A"."B" belong to the value. */
static bool read_value(char *text, struct ini_entry *entry, walfan_error *error)
{
    char *start = skip_blanks(text);
    for (size_t i = 0; i < COUNT_OF(quote_pairs); i++) {
        const struct quotes *pair = &quote_pairs[i];
        if (!starts_with(start, pair->open))
            continue;
        char *inside = start + strlen(pair->open);
        char *close = strstr(inside, pair->close);
        if (!close)
            return error_set(error, ERROR_INVALID, "the value of \"%s\" has no closing quote",
                             entry->key);
        if (ends_line(skip_blanks(close + strlen(pair->close)))) {
            *close = '\0';
            entry->value = inside;
            entry->double_quoted = *pair->open == '"';
            return true;
        }
    }
    cut_comment(text);
    entry->value = trim(text);
    return true;
}

static bool read_section(char *line, struct ini_entry *entry, walfan_error *error)
{
    char *close = line + 1 + strspn(line + 1, NAME_CHARACTERS);
    if (*close != ']' || !ends_line(skip_blanks(close + 1)))
        return error_set(error, ERROR_INVALID, "expected a section such as [relay]");
    *close = '\0';
    fold_name(line + 1);
    entry->section = line + 1;
    return true;
}

static bool read_setting(char *line, struct ini_entry *entry, walfan_error *error)
{
    size_t key_size = strspn(line, NAME_CHARACTERS);
    char *after = skip_blanks(line + key_size);
    bool has_value = *after == '=' || *after == ':';
    bool malformed = !has_value && !ends_line(after);
    line[key_size] = '\0';
    char *key = trim(line);
    /* "key value" would otherwise pass for a long key, and be quoted as one. */
    if (malformed || !*key || (!has_value && strpbrk(key, " \t"))) {
        error_set(error, ERROR_INVALID, "expected \"key = value\"");
        return error_hint(error, "A value must fit on its line, and a comment begins with #.");
    }
    fold_name(key);
    entry->key = key;
    return !has_value || read_value(after + 1, entry, error);
}

/* The encoding of a file in UTF-16, known by its mark or by the zero half of its first letter. */
static const char *utf16_encoding(struct slice file)
{
    if (file.size < 2)
        return NULL;
    if (memcmp(file.data, "\xFF\xFE", 2) == 0 || (file.data[0] && !file.data[1]))
        return "UTF-16LE";
    if (memcmp(file.data, "\xFE\xFF", 2) == 0 || (!file.data[0] && file.data[1]))
        return "UTF-16BE";
    return NULL;
}

static bool decode(struct slice file, struct buf *text)
{
    const char *encoding = utf16_encoding(file);
    if (!encoding) {
        buf_put(text, file.data, file.size);
        return true;
    }
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return false;
    char *in = (char *)file.data;
    size_t room = file.size * 2;
    char *out = (char *)buf_reserve(text, room);
    bool ok = iconv(converter, &in, &file.size, &out, &room) != (size_t)-1;
    text->size = (size_t)(out - (char *)text->data);
    iconv_close(converter);
    return ok;
}

static bool parse_lines(char *text, ini_entry_fn *take, void *context, walfan_error *error)
{
    const char *section = "";
    for (unsigned number = 1; *text; number++) {
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
        *end = '\0';
        char *line = skip_blanks(text);
        text = next;
        if (ends_line(line))
            continue;
        struct ini_entry entry = {.section = section};
        if (!(*line == '[' ? read_section : read_setting)(line, &entry, error) ||
            !take(context, &entry, error))
            return error_wrap(error, "line %u", number);
        section = entry.section;
    }
    return true;
}

bool ini_parse(struct slice file, ini_entry_fn *take, void *context, walfan_error *error)
{
    struct buf text = {0};
    bool ok = decode(file, &text) && strlen(buf_text(&text)) == text.size;
    if (ok) {
        ok = parse_lines(buf_text(&text), take, context, error);
    } else {
        error_format(error, ERROR_INVALID, "not a text file");
        error_format_hint(error, "Save it as plain text in UTF-8.");
    }
    buf_free(&text);
    return ok;
}
