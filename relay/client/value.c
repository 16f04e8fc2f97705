#include "client/value.h"

#include <locale.h>

const walfan_value value_not_logged = {.kind = WALFAN_NOT_LOGGED};

bool value_parse_large(struct slice message, walfan_value *value)
{
    static const uint8_t kinds[] = {0, WALFAN_TEXT, WALFAN_BINARY, WALFAN_RAW};
    struct pb_reader reader = pb_reader(message);
    struct pb_field field;
    *value = (walfan_value){.large = true};
    while (pb_next(&reader, &field)) {
        if (field.tag == LARGE_KIND && field.number < COUNT_OF(kinds))
            value->kind = kinds[field.number];
        else if (field.tag == LARGE_OFFSET && field.number <= INT64_MAX)
            value->integer = (int64_t)field.number;
        else if (field.tag == LARGE_SIZE && field.number <= UINT32_MAX)
            value->size = (uint32_t)field.number;
        else if (field.tag >> 3 <= LARGE_SIZE >> 3)
            return false;
    }
    return !reader.bad && value->kind != 0;
}

static bool has_bytes(const walfan_value *value)
{
    return value->kind == WALFAN_TEXT || value->kind == WALFAN_BINARY ||
           value->kind == WALFAN_RAW || value->kind == WALFAN_UUID;
}

walfan_kind walfan_value_kind(const walfan_value *value)
{
    return value->kind;
}

int64_t walfan_value_integer(const walfan_value *value)
{
    return has_bytes(value) ? 0 : value->integer;
}

const void *walfan_value_bytes(const walfan_value *value, size_t *size)
{
    *size = value->size;
    return has_bytes(value) ? value->data : NULL;
}

bool walfan_value_equal(const walfan_value *a, const walfan_value *b)
{
    if (a->kind != b->kind)
        return false;
    return has_bytes(a)
               ? slice_equal((struct slice){a->data, a->size}, (struct slice){b->data, b->size})
               : a->integer == b->integer;
}

static bool looks_numeric(const char *text, size_t size)
{
    return strspn(text, "0123456789+-.eE") == size || strcmp(text, "NaN") == 0 ||
           strcmp(text + (text[0] == '-'), "Infinity") == 0;
}

bool walfan_value_double(const walfan_value *value, double *number)
{
    if (value->kind == WALFAN_INTEGER) {
        *number = (double)value->integer;
        return true;
    }
    if (value->kind != WALFAN_TEXT || value->size == 0)
        return false;
    char *text = xstrndup((const char *)value->data, value->size);
    char *end = text;
    /* The application's locale may have a decimal comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    ASSERT(plain);
    if (looks_numeric(text, value->size))
        *number = strtod_l(text, &end, plain);
    bool whole = end == text + value->size;
    freelocale(plain);
    free(text);
    return whole;
}

/* Without a table, so that a loop of these can be vectorized. */
static char nibble_digit(uint8_t nibble)
{
    return (char)(nibble + (nibble < 10 ? '0' : 'a' - 10));
}

static size_t format_hex(const walfan_value *value, char *out, size_t size)
{
    size_t whole = 2 + 2 * (size_t)value->size;
    if (size == 0)
        return whole;
    size_t kept = MIN(whole, size - 1);
    memcpy(out, "\\x", MIN(kept, 2));
    for (size_t i = 2; i < kept; i++)
        out[i] = nibble_digit(value->data[i / 2 - 1] >> (i % 2 ? 0 : 4) & 15);
    out[kept] = '\0';
    return whole;
}

/* Inlined, this is taken for cold and compiled for size, without vectors. */
__attribute__((noinline)) static char *format_uuid(char *out, const uint8_t *bytes)
{
    char digits[32];
    for (size_t i = 0; i < sizeof digits / 2; i++) {
        digits[2 * i] = nibble_digit(bytes[i] >> 4);
        digits[2 * i + 1] = nibble_digit(bytes[i] & 15);
    }
    out = mempcpy(out, digits, 8);
    *out++ = '-';
    out = mempcpy(out, digits + 8, 4);
    *out++ = '-';
    out = mempcpy(out, digits + 12, 4);
    *out++ = '-';
    out = mempcpy(out, digits + 16, 4);
    *out++ = '-';
    return mempcpy(out, digits + 20, 12);
}

static char *format_fixed(char *out, const walfan_value *value)
{
    switch (value->kind) {
    case WALFAN_INTEGER:
        return digits_signed(out, value->integer);
    case WALFAN_BOOLEAN:
        *out = value->integer ? 't' : 'f';
        return out + 1;
    case WALFAN_UUID:
        return format_uuid(out, value->data);
    case WALFAN_DATE:
        return digits_date(out, value->integer);
    case WALFAN_TIMESTAMP:
        return digits_time(out, value->integer, ' ', true);
    case WALFAN_TIMESTAMPTZ:
        return mempcpy(digits_time(out, value->integer, ' ', true), "+00", 3);
    default:
        return out;
    }
}

size_t walfan_value_format(const walfan_value *value, char *out, size_t size)
{
    if (value->kind == WALFAN_BINARY || value->kind == WALFAN_RAW)
        return format_hex(value, out, size);
    char fixed[2 * DIGITS_MAX];
    bool is_text = value->kind == WALFAN_TEXT;
    size_t whole = is_text ? value->size : (size_t)(format_fixed(fixed, value) - fixed);
    if (size > 0) {
        size_t kept = MIN(whole, size - 1);
        memcpy(out, is_text ? (const char *)value->data : fixed, kept);
        out[kept] = '\0';
    }
    return whole;
}
