/* A value, and how it is read from the wire. */
#ifndef CLIENT_VALUE_H
#define CLIENT_VALUE_H

#include "base/digits.h"
#include "client/walfan.h"
#include "wire/tags.h"

/* The protocol's other reasons for having no value have the numbers of their kinds. */
#define ABSENT_UNPRINTABLE 4

struct walfan_value {
    uint8_t kind;
    bool large; /* its bytes are yet to be read, and `integer` is their offset in the overflow */
    uint32_t size;
    union {
        int64_t integer;
        const uint8_t *data;
    };
};

extern const walfan_value value_not_logged;

bool value_parse_large(struct slice message, walfan_value *value);

static inline bool value_set_number(walfan_value *value, walfan_kind kind, int64_t number,
                                    int64_t least, int64_t most)
{
    *value = (walfan_value){.kind = (uint8_t)kind, .integer = number};
    return number >= least && number <= most;
}

static inline bool value_set_bytes(walfan_value *value, walfan_kind kind, struct slice bytes)
{
    *value =
        (walfan_value){.kind = (uint8_t)kind, .size = (uint32_t)bytes.size, .data = bytes.data};
    return true;
}

/* A field that is not known leaves the value as it is. */
__attribute__((always_inline)) static inline bool value_take_field(walfan_value *value,
                                                                   const struct pb_field *field)
{
    int64_t number = pb_unzigzag(field->number);
    switch (field->tag) {
    case VALUE_ABSENT:
        *value = (walfan_value){.kind = (uint8_t)field->number};
        if (field->number == ABSENT_UNPRINTABLE)
            value->kind = WALFAN_UNPRINTABLE;
        return field->number >= WALFAN_NULL && field->number <= ABSENT_UNPRINTABLE;
    case VALUE_INTEGER:
        return value_set_number(value, WALFAN_INTEGER, number, INT64_MIN, INT64_MAX);
    case VALUE_BOOLEAN:
        return value_set_number(value, WALFAN_BOOLEAN, field->number != 0, 0, 1);
    case VALUE_TIMESTAMP:
        return value_set_number(value, WALFAN_TIMESTAMP, number, FIRST_TIME_US, LAST_TIME_US);
    case VALUE_TIMESTAMPTZ:
        return value_set_number(value, WALFAN_TIMESTAMPTZ, number, FIRST_TIME_US, LAST_TIME_US);
    case VALUE_DATE:
        return value_set_number(value, WALFAN_DATE, number, FIRST_DAY, LAST_DAY);
    case VALUE_TEXT:
        return value_set_bytes(value, WALFAN_TEXT, field->bytes);
    case VALUE_BINARY:
        return value_set_bytes(value, WALFAN_BINARY, field->bytes);
    case VALUE_RAW:
        return value_set_bytes(value, WALFAN_RAW, field->bytes);
    case VALUE_UUID:
        return value_set_bytes(value, WALFAN_UUID, field->bytes) && field->bytes.size == 16;
    case VALUE_LARGE:
        return value_parse_large(field->bytes, value);
    default:
        return true;
    }
}

/* The value points into the message. False if that is malformed or of an unknown kind. */
__attribute__((always_inline)) static inline bool value_parse(struct slice message,
                                                              walfan_value *value)
{
    struct pb_reader reader = pb_reader(message);
    struct pb_field field;
    if (pb_next_short(&reader, VALUE_TEXT, &field.bytes) && reader.at == reader.end)
        return value_set_bytes(value, WALFAN_TEXT, field.bytes);
    reader = pb_reader(message);
    value->kind = 0;
    while (pb_next(&reader, &field))
        if (!value_take_field(value, &field))
            return false;
    return !reader.bad && value->kind != 0;
}

#endif
