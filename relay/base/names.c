#include "base/names.h"

#include "base/utf8.h"

#define SPACES " \t\r\n"
#define MESSAGES "$messages"

/* Reads one name and the spaces around it. Returns NULL if there is none or a quote is open. */
static char *scan_name(const char **cursor, const char *stops)
{
    struct buf name = {0};
    bool quoted = false;
    const char *at = *cursor + strspn(*cursor, SPACES);
    for (; *at && (quoted || !strchr(stops, *at)); at++) {
        if (*at == '"' && quoted && at[1] == '"')
            buf_put_byte(&name, *at++);
        else if (*at == '"')
            quoted = !quoted;
        else if (!quoted && *at == '*')
            buf_put_byte(&name, NAME_WILDCARD);
        else
            buf_put_byte(&name, !quoted && *at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at);
    }
    *cursor = at + strspn(at, SPACES);
    if (!quoted && name.size)
        return buf_text(&name);
    buf_free(&name);
    return NULL;
}

static void scan_table(const char **cursor, struct name_pattern *pattern)
{
    static const char everything[] = {NAME_WILDCARD, '\0'};
    char *first = scan_name(cursor, ".," SPACES);
    if (first && **cursor == '.') {
        ++*cursor;
        pattern->schema = first;
        pattern->name = scan_name(cursor, ".," SPACES);
    } else if (first) {
        pattern->schema = xstrdup(strcmp(first, everything) == 0 ? everything : "public");
        pattern->name = first;
    }
}

static bool scan_item(const char **cursor, bool tables, struct name_list *list)
{
    *cursor += strspn(*cursor, SPACES);
    if (tables && starts_with(*cursor, MESSAGES)) {
        *cursor += strlen(MESSAGES);
        *cursor += strspn(*cursor, SPACES);
        list->messages = true;
        return true;
    }
    list->items = xrealloc(list->items, list->count + 1, sizeof *list->items);
    struct name_pattern *pattern = &list->items[list->count++];
    *pattern = (struct name_pattern){0};
    if (tables)
        scan_table(cursor, pattern);
    else
        pattern->name = scan_name(cursor, "," SPACES);
    if (!pattern->name)
        return false;
    pattern->wild = strchr(pattern->name, NAME_WILDCARD) ||
                    (pattern->schema && strchr(pattern->schema, NAME_WILDCARD));
    return true;
}

static bool parse(const char *text, bool tables, struct name_list *list, walfan_error *error)
{
    *list = (struct name_list){0};
    if (!text[strspn(text, SPACES)])
        return true;
    if (utf8_valid(text, strlen(text))) {
        for (const char *at = text; scan_item(&at, tables, list); at++) {
            if (!*at)
                return true;
            if (*at != ',')
                break;
        }
    }
    names_free(list);
    error_set(error, ERROR_INVALID, "invalid list of %s \"%s\"", tables ? "tables" : "names", text);
    return error_hint(error, "Separate names with commas and quote them as in SQL, in UTF-8: %s",
                      tables ? "orders, sales.*, \"My Schema\".\"My Table\"" : "one, \"Two\"");
}

bool names_parse_tables(const char *text, struct name_list *list, walfan_error *error)
{
    return parse(text, true, list, error);
}

bool names_parse(const char *text, struct name_list *list, walfan_error *error)
{
    return parse(text, false, list, error);
}

void names_free(struct name_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].schema);
        free(list->items[i].name);
    }
    free(list->items);
    *list = (struct name_list){0};
}

/* On a mismatch only the latest wildcard takes one more byte, which keeps this quadratic. */
static bool glob_matches(const char *pattern, const char *text)
{
    const char *after_wildcard = NULL;
    const char *retry = NULL;
    while (*text) {
        if (*pattern == NAME_WILDCARD) {
            after_wildcard = ++pattern;
            retry = text;
        } else if (*pattern == *text) {
            pattern++;
            text++;
        } else if (after_wildcard) {
            pattern = after_wildcard;
            text = ++retry;
        } else {
            return false;
        }
    }
    while (*pattern == NAME_WILDCARD)
        pattern++;
    return !*pattern;
}

bool name_matches(const struct name_pattern *pattern, const char *schema, const char *name)
{
    return glob_matches(pattern->name, name) &&
           (!pattern->schema || glob_matches(pattern->schema, schema));
}

bool names_match(const struct name_list *list, const char *schema, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (name_matches(&list->items[i], schema, name))
            return true;
    return false;
}

static void put_quoted(struct buf *out, const char *name, size_t size)
{
    buf_put_byte(out, '"');
    for (size_t i = 0; i < size; i++) {
        if (name[i] == '"')
            buf_put_byte(out, '"');
        buf_put_byte(out, name[i]);
    }
    buf_put_byte(out, '"');
}

void name_put_quoted(struct buf *out, const char *name)
{
    put_quoted(out, name, strlen(name));
}

static void put_part(struct buf *out, const char *name, size_t size)
{
    bool plain = strspn(name, "abcdefghijklmnopqrstuvwxyz_0123456789") >= size &&
                 !(name[0] >= '0' && name[0] <= '9');
    if (plain)
        buf_put(out, name, size);
    else
        put_quoted(out, name, size);
}

void name_put_table(struct buf *out, const char *schema, const char *name)
{
    put_part(out, schema, strlen(schema));
    buf_put_byte(out, '.');
    put_part(out, name, strlen(name));
}

static void put_glob(struct buf *out, const char *glob)
{
    for (const char *star; (star = strchr(glob, NAME_WILDCARD)); glob = star + 1) {
        put_part(out, glob, (size_t)(star - glob));
        buf_put_byte(out, '*');
    }
    put_part(out, glob, strlen(glob));
}

void name_put_pattern(struct buf *out, const struct name_pattern *pattern)
{
    if (pattern->schema) {
        put_glob(out, pattern->schema);
        buf_put_byte(out, '.');
    }
    put_glob(out, pattern->name);
}

static int compare_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void names_put(struct buf *out, const struct name_list *list)
{
    size_t count = 0;
    char **texts = xcalloc(list->count + 1, sizeof *texts);
    for (; count < list->count; count++) {
        struct buf text = {0};
        name_put_pattern(&text, &list->items[count]);
        texts[count] = buf_text(&text);
    }
    if (list->messages)
        texts[count++] = xstrdup(MESSAGES);
    qsort(texts, count, sizeof *texts, compare_text);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || strcmp(texts[i], texts[i - 1]) != 0)
            buf_printf(out, "%s%s", i ? "," : "", texts[i]);
    for (size_t i = 0; i < count; i++)
        free(texts[i]);
    free(texts);
}
