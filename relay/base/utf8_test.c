#include "base/utf8.h"

#include "base/alloc.h"
#include "support/unit.h"

/* The table of well-formed sequences in RFC 3629: the ranges of the first two bytes. */
static size_t size_by_table(const uint8_t *bytes)
{
    static const uint8_t rows[][5] = {
        {0xC2, 0xDF, 0x80, 0xBF, 2}, {0xE0, 0xE0, 0xA0, 0xBF, 3}, {0xE1, 0xEC, 0x80, 0xBF, 3},
        {0xED, 0xED, 0x80, 0x9F, 3}, {0xEE, 0xEF, 0x80, 0xBF, 3}, {0xF0, 0xF0, 0x90, 0xBF, 4},
        {0xF1, 0xF3, 0x80, 0xBF, 4}, {0xF4, 0xF4, 0x80, 0x8F, 4},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const uint8_t *row = rows[i];
        if (bytes[0] >= row[0] && bytes[0] <= row[1] && bytes[1] >= row[2] && bytes[1] <= row[3])
            return row[4];
    }
    return 0;
}

static void every_pair_of_leading_bytes_is_judged_as_the_standard_says(void **state)
{
    (void)state;
    for (unsigned pair = 0x8000; pair <= 0xFFFF; pair++) {
        const uint8_t bytes[] = {pair >> 8, pair & 0xFF, 0x80, 0xBF};
        size_t size = size_by_table(bytes);
        assert_int_equal(utf8_valid_prefix(bytes, sizeof bytes), size);
        if (size)
            assert_int_equal(utf8_valid_prefix(bytes, size - 1), 0);
    }
}

static void a_character_needs_all_of_its_continuation_bytes(void **state)
{
    (void)state;
    assert_int_equal(utf8_valid_prefix("a\xE2\x82z", 4), 1);
    assert_int_equal(utf8_valid_prefix("a\xF0\x9F\x90\xC0", 5), 1);
    assert_true(utf8_valid("a\0\xE2\x82\xAC", 5));
    assert_true(utf8_valid(NULL, 0));
}

static void a_bad_byte_is_found_at_any_offset(void **state)
{
    (void)state;
    char text[40];
    for (size_t at = 0; at < sizeof text; at++) {
        memset(text, 'x', sizeof text);
        text[at] = '\x80';
        for (size_t size = 0; size <= sizeof text; size++) {
            assert_int_equal(utf8_valid_prefix(text, size), MIN(at, size));
            assert_int_equal(utf8_is_ascii(text, size), size <= at);
            assert_int_equal(utf8_valid(text, size), size <= at);
        }
    }
}

static void scrubbing_replaces_only_bad_bytes(void **state)
{
    (void)state;
    char text[] = "\xFFn\xC3\xA9 \xED\xA0\x80 \xE2\x82";
    utf8_scrub(text);
    assert_string_equal(text, "?n\xC3\xA9 \?\?\? \?\?");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pair_of_leading_bytes_is_judged_as_the_standard_says),
        cmocka_unit_test(a_character_needs_all_of_its_continuation_bytes),
        cmocka_unit_test(a_bad_byte_is_found_at_any_offset),
        cmocka_unit_test(scrubbing_replaces_only_bad_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
