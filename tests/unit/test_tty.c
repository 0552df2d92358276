#include "parser_samples.h"

#include "base/tty/display.h"
#include "base/tty/keyboard.h"

#define PREFIX "\35"

static void assert_filtered(const char *typed, const char *expected, char command)
{
    struct keyboard keyboard = { 0 };
    scoped_buf struct buf passed = { 0 };
    assert_int_equal(keyboard_filter(&keyboard, text_bytes(typed), "a", &passed), command);
    assert_text(buf_bytes(&passed), expected);
}

static void the_key_is_known_in_every_spelling(void **state)
{
    assert_filtered("x" PREFIX "ay", "x", 'a');
    assert_filtered("\33[27;5;93~a", "", 'a');
    assert_filtered("\33[93;5ua", "", 'a');
    assert_filtered("\33[93;133u\33[97;129u", "", 'a');      /* with Num Lock */
    assert_filtered("\33[93:125;5:1u\33[97;1;97u", "", 'a'); /* with alternate keys and text */
    /* Every event: Ctrl down, ] down, Ctrl up, ] up, a down. */
    assert_filtered("\33[57442;5u\33[93;5u\33[57442;1:3u\33[93;1:3u\33[97u",
                    "\33[57442;5u\33[57442;1:3u", 'a');
    assert_filtered(PREFIX "\33[I"
                           "a",
                    "\33[I", 'a'); /* the window got the focus in between */
}

static void other_keys_arrive_as_they_were_spelt(void **state)
{
    static const char *const cases[] = {
        PREFIX "b",
        PREFIX "A",
        PREFIX "\33[Aa",
        PREFIX "\33OAa",
        PREFIX "é"
               "a",
        "\33[93;5ub",
        "\33[93;7ua",
        "\33[93ua",
        "\33" PREFIX "a",
        "\33[?93;5ua",
        PREFIX "\33",
        "\33[98;1:3u",
        "\33[27;3;93~a",
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_filtered(cases[i], cases[i], 0);
}

static void no_paste_answer_or_mouse_event_is_a_key(void **state)
{
    static const char *const cases[] = {
        "\33[200~" PREFIX "a\33[201~", "\33[200~\33[93;5ua\33[201~", "\33]l" PREFIX "a\33\\",
        "\33P1$r" PREFIX "a\33\\",     "\33_G" PREFIX "a\33\\",      "\33[M " PREFIX "a",
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        assert_filtered(cases[i], cases[i], 0);
        scoped_free char *then_typed = xasprintf("%s" PREFIX "a", cases[i]);
        assert_filtered(then_typed, cases[i], 'a');
    }
}

static void a_pause_ends_what_only_looked_like_a_sequence(void **state)
{
    for (int64_t pause = 1; pause <= 1000; pause *= 1000) {
        struct keyboard keyboard = { 0 };
        scoped_buf struct buf passed = { 0 };
        assert_int_equal(keyboard_filter(&keyboard, BYTES("\33P"), "a", &passed), 0);
        assert_text(buf_bytes(&passed), "\33P");
        keyboard_note_time(&keyboard, pause);
        assert_int_equal(keyboard_filter(&keyboard, BYTES(PREFIX "a"), "a", &passed),
                         pause > 1 ? 'a' : 0);
    }
}

static const char *const pieces[] = {
    "x",
    "\n",
    "é",
    "€",
    "😀",
    "\33[1;31m",
    "\33[?1049h",
    "\33[?1049l",
    "\33[2;20r",
    "\33(B",
    "\33]0;é\a",
    "\33]8;;u\33\\",
    "\33Pq\a#\33\\",
    "\33c",
    PREFIX,
    "a",
    "\33[93;5:1u",
    "\33[200~",
    "\33[201~",
    "\33[12;\30",
};

static void output_rests_only_between_whole_pieces(void **state)
{
    struct display screen = { 0 };
    for (size_t round = 0; round < 2000; round++) {
        const char *piece = PICK(pieces);
        for (const char *at = piece; *at; at++) {
            display_feed(&screen, (struct cursor){ at, 1 });
            assert_int_equal(display_is_at_rest(&screen), !at[1]);
        }
    }
}

static void seeded_streams_keep_the_properties(void **state)
{
    for (size_t round = 0; round < 3000; round++) {
        scoped_buf struct buf sample = { 0 };
        buf_add(&sample, &(char){ (char)pick(40) }, 1);
        for (size_t n = 1 + pick(12); n > 0; n--)
            buf_add_text(&sample, PICK(pieces));
        check_variants(&sample);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_key_is_known_in_every_spelling),
        cmocka_unit_test(other_keys_arrive_as_they_were_spelt),
        cmocka_unit_test(no_paste_answer_or_mouse_event_is_a_key),
        cmocka_unit_test(a_pause_ends_what_only_looked_like_a_sequence),
        cmocka_unit_test(output_rests_only_between_whole_pieces),
        cmocka_unit_test(seeded_streams_keep_the_properties),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
