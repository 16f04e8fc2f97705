#include "source/text_value.h"

#include "wire/tags.h"

/* These never change: they are part of PostgreSQL's protocol. */
enum {
    OID_BOOL = 16,
    OID_BYTEA = 17,
    OID_INT8 = 20,
    OID_INT2 = 21,
    OID_INT4 = 23,
    OID_OID = 26,
    OID_DATE = 1082,
    OID_TIMESTAMP = 1114,
    OID_TIMESTAMPTZ = 1184,
    OID_UUID = 2950,
};

#define UUID_BYTES 16
#define UUID_SIZE (sizeof "00000000-0000-0000-0000-000000000000" - 1)
#define DATE_SIZE (sizeof "2000-01-01" - 1)
#define TIMESTAMP_SIZE (sizeof "2000-01-01 00:00:00" - 1)
#define UTC_SUFFIX "+00"

enum text_kind text_kind_of(const Walfan__V1__Type *type)
{
    switch (type && !type->array ? type->oid : 0) {
    case OID_INT2:
    case OID_INT4:
    case OID_INT8:
    case OID_OID:
        return TEXT_KIND_INTEGER;
    case OID_BOOL:
        return TEXT_KIND_BOOLEAN;
    case OID_BYTEA:
        return TEXT_KIND_BYTEA;
    case OID_UUID:
        return TEXT_KIND_UUID;
    case OID_TIMESTAMP:
        return TEXT_KIND_TIMESTAMP;
    case OID_TIMESTAMPTZ:
        return TEXT_KIND_TIMESTAMPTZ;
    case OID_DATE:
        return TEXT_KIND_DATE;
    default:
        return TEXT_KIND_TEXT;
    }
}

enum text_kind *text_kinds_of(const Walfan__V1__Table *table)
{
    enum text_kind *kinds = xcalloc(table->n_columns + 1, sizeof *kinds);
    for (size_t i = 0; i < table->n_columns; i++)
        kinds[i] = text_kind_of(table->columns[i]->type);
    return kinds;
}

/* At most 19 digits, which cannot overflow. */
static inline bool parse_digits(const uint8_t *text, size_t count, uint64_t *number)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        unsigned digit = text[i] - (unsigned)'0';
        if (digit > 9)
            return false;
        sum = sum * 10 + digit;
    }
    *number = sum;
    return true;
}

static bool parse_integer(struct slice text, int64_t *number)
{
    size_t sign = text.size && text.data[0] == '-';
    size_t digits = text.size - sign;
    uint64_t magnitude;
    if (digits == 0 || digits > 19 || !parse_digits(text.data + sign, digits, &magnitude) ||
        magnitude > (uint64_t)INT64_MAX + sign)
        return false;
    *number = (int64_t)(sign ? 0 - magnitude : magnitude);
    return true;
}

/* Reads DATE_SIZE bytes. Years begin in March here, which puts the leap day last. */
static bool parse_date(const uint8_t *text, int64_t *days)
{
    const int64_t days_to_1970 = 719468;
    uint64_t year, month, day;
    if (text[4] != '-' || text[7] != '-' || !parse_digits(text, 4, &year) ||
        !parse_digits(text + 5, 2, &month) || !parse_digits(text + 8, 2, &day) || year < 1 ||
        month < 1 || month > 12 || day < 1 || day > 31)
        return false;
    year -= month <= 2;
    uint64_t day_of_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    *days = (int64_t)(year * 365 + year / 4 - year / 100 + year / 400 + day_of_year) - days_to_1970;
    return true;
}

static bool parse_timestamp(struct slice text, int64_t *time_us)
{
    static const uint32_t scale[] = {0, 100000, 10000, 1000, 100, 10, 1};
    const uint8_t *at = text.data;
    int64_t days;
    uint64_t hour, minute, second, fraction = 0;
    if (text.size < TIMESTAMP_SIZE || !parse_date(at, &days) || at[10] != ' ' || at[13] != ':' ||
        at[16] != ':' || !parse_digits(at + 11, 2, &hour) || !parse_digits(at + 14, 2, &minute) ||
        !parse_digits(at + 17, 2, &second))
        return false;
    if (text.size > TIMESTAMP_SIZE) {
        size_t digits = text.size - TIMESTAMP_SIZE - 1;
        if (at[TIMESTAMP_SIZE] != '.' || digits >= COUNT_OF(scale) ||
            !parse_digits(at + TIMESTAMP_SIZE + 1, digits, &fraction))
            return false;
        fraction *= scale[digits];
    }
    int64_t seconds = days * 86400 + (int64_t)(hour * 3600 + minute * 60 + second);
    *time_us = seconds * 1000000 + (int64_t)fraction;
    return true;
}

static bool parse_timestamptz(struct slice text, int64_t *time_us)
{
    size_t suffix = strlen(UTC_SUFFIX);
    return text.size > suffix && memcmp(text.data + text.size - suffix, UTC_SUFFIX, suffix) == 0 &&
           parse_timestamp((struct slice){text.data, text.size - suffix}, time_us);
}

/* PostgreSQL writes hex in lower case. The loop has no exit, so that it can be vectorized. */
static inline bool is_hex(const uint8_t *text, size_t size)
{
    uint8_t bad = 0;
    for (size_t i = 0; i < size; i++)
        bad |= ((uint8_t)(text[i] - '0') > 9) & ((uint8_t)(text[i] - 'a') > 5);
    return !bad;
}

static uint8_t hex_digit(uint8_t digit)
{
    return (uint8_t)((digit & 0x0F) + 9 * (digit >> 6));
}

static inline void decode_hex(uint8_t *restrict out, const uint8_t *restrict digits, size_t size)
{
    for (size_t i = 0; i < size; i++)
        out[i] = (uint8_t)(hex_digit(digits[2 * i]) << 4 | hex_digit(digits[2 * i + 1]));
}

/* Inlined, this is taken for cold and compiled for size, without vectors. */
__attribute__((noinline)) static bool put_uuid(struct buf *out, uint32_t tag, struct slice text)
{
    const uint8_t *at = text.data;
    if (text.size != UUID_SIZE || at[8] != '-' || at[13] != '-' || at[18] != '-' || at[23] != '-')
        return false;
    uint8_t digits[2 * UUID_BYTES];
    memcpy(digits, at, 8);
    memcpy(digits + 8, at + 9, 4);
    memcpy(digits + 12, at + 14, 4);
    memcpy(digits + 16, at + 19, 4);
    memcpy(digits + 20, at + 24, 12);
    if (!is_hex(digits, sizeof digits))
        return false;
    uint8_t bytes[UUID_BYTES];
    decode_hex(bytes, digits, sizeof bytes);
    pb_put_wrapped_bytes(out, tag, VALUE_UUID, (struct slice){bytes, sizeof bytes});
    return true;
}

static inline bool put_number(struct buf *out, uint32_t tag, uint32_t kind_tag, uint64_t number)
{
    pb_put_wrapped_varint(out, tag, kind_tag, number);
    return true;
}

bool text_put_fixed(struct buf *out, uint32_t tag, enum text_kind kind, struct slice text)
{
    int64_t number;
    switch (kind) {
    case TEXT_KIND_INTEGER:
        return parse_integer(text, &number) &&
               put_number(out, tag, VALUE_INTEGER, pb_zigzag(number));
    case TEXT_KIND_BOOLEAN:
        return text.size == 1 && (text.data[0] == 't' || text.data[0] == 'f') &&
               put_number(out, tag, VALUE_BOOLEAN, text.data[0] == 't');
    case TEXT_KIND_UUID:
        return put_uuid(out, tag, text);
    case TEXT_KIND_TIMESTAMP:
        return parse_timestamp(text, &number) &&
               put_number(out, tag, VALUE_TIMESTAMP, pb_zigzag(number));
    case TEXT_KIND_TIMESTAMPTZ:
        return parse_timestamptz(text, &number) &&
               put_number(out, tag, VALUE_TIMESTAMPTZ, pb_zigzag(number));
    case TEXT_KIND_DATE:
        return text.size == DATE_SIZE && parse_date(text.data, &number) &&
               put_number(out, tag, VALUE_DATE, pb_zigzag(number));
    default:
        return false;
    }
}

bool text_bytes_of(enum text_kind kind, struct slice text, struct text_encoding *encoding,
                   struct buf *converted, struct text_bytes *bytes, walfan_error *error)
{
    *bytes = (struct text_bytes){WALFAN__V1__LARGE__KIND__KIND_BINARY, text.size, text.data, false};
    if (kind == TEXT_KIND_BYTES)
        return true;
    if (kind == TEXT_KIND_BYTEA) {
        if (text.size < 2 || text.size % 2 || memcmp(text.data, "\\x", 2) != 0 ||
            !is_hex(text.data + 2, text.size - 2))
            return error_set(error, ERROR_FAILED, "the server sent a bytea value that is not hex");
        *bytes = (struct text_bytes){bytes->kind, text.size / 2 - 1, text.data + 2, true};
        return true;
    }

    size_t start = converted->size;
    enum text_form form = text_convert(encoding, text, converted, error);
    bytes->kind =
        form == TEXT_RAW ? WALFAN__V1__LARGE__KIND__KIND_RAW : WALFAN__V1__LARGE__KIND__KIND_TEXT;
    if (form == TEXT_CONVERTED) {
        bytes->source = converted->data + start;
        bytes->size = converted->size - start;
    }
    return form != TEXT_FAILED;
}

void text_copy_bytes(struct buf *out, const struct text_bytes *bytes, size_t offset, size_t size)
{
    if (bytes->hex) {
        decode_hex(buf_reserve(out, size), bytes->source + 2 * offset, size);
        out->size += size;
    } else if (size) {
        buf_put(out, bytes->source + offset, size);
    }
}

void text_put_bytes(struct buf *out, uint32_t tag, const struct text_bytes *bytes)
{
    static const uint32_t kind_tags[] = {
        [WALFAN__V1__LARGE__KIND__KIND_TEXT] = VALUE_TEXT,
        [WALFAN__V1__LARGE__KIND__KIND_BINARY] = VALUE_BINARY,
        [WALFAN__V1__LARGE__KIND__KIND_RAW] = VALUE_RAW,
    };
    pb_put_varint(out, tag, 1 + pb_varint_size(bytes->size) + bytes->size);
    pb_put_varint(out, kind_tags[bytes->kind], bytes->size);
    text_copy_bytes(out, bytes, 0, bytes->size);
}

bool text_put_value(struct buf *out, uint32_t tag, enum text_kind kind, struct slice text,
                    struct text_encoding *encoding, walfan_error *error)
{
    if (text_put_fixed(out, tag, kind, text))
        return true;
    struct buf converted = {0};
    struct text_bytes bytes;
    bool ok = text_bytes_of(kind, text, encoding, &converted, &bytes, error);
    if (ok)
        text_put_bytes(out, tag, &bytes);
    buf_free(&converted);
    return ok;
}
