#include "parser_samples.h"

#include "base/tty/display.h"
#include "base/tty/filter.h"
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

#define OSC "\33]"
#define DCS "\33P"
#define ST "\33\\"

static const char *const harmless[] = {
    "\33[1;38:2::1:2:3mé✳Ý\33[m",
    "\33[?1049h\33[>1u\33[6n\33[c\33[>q\33[?2026$p",
    "\33[14t\33[22;0t\33[2 q\33(0\0337",
    "caf\xe9!",
    OSC "0;✳ title\a",
    OSC "11;?" ST,
    OSC "4;1;?\a",
    OSC "104\a",
    OSC "8;id=1;https://a.example/?q" ST,
    OSC "9;3 tests failed\a",
    OSC "9;4;1;50\a",
    OSC "52;c;aGk=\a",
    OSC "52;c;aG\r\nk=" ST,
    OSC "133;A\a",
    OSC "777;notify;a;b\a",
    OSC "1337;File=name=eA==;inline=1:eA==\a",
    OSC "5522;type=wdata:mime=eA==;eA==" ST,
    "\33_Ga=T,f=100,m=1;eA==" ST,
    "\33_Ga=t,t=d;eA==" ST,
    DCS "0;1q#0;2;0;0;0~-" ST,
    DCS "+q544e" ST,
    DCS "$qm" ST,
    DCS "tmux;\33" OSC "52;c;aGk=\a" ST,
    DCS OSC "52;c;aGk=\a" ST,
};

static const char *const harmful[] = {
    OSC "52;c;?\a",
    OSC "052;;?" ST,
    OSC "5\n2;c;?\a",
    OSC "4294967348;c;?\a",
    OSC "5522;type=read;Lg==" ST,
    OSC "5522;type=write:type=read;Lg==" ST,
    "\33[?1;5522h",
    OSC "5113;ac=send" ST,
    OSC "72;t=a" ST,
    OSC "1337;File=name=eA==:eA==\a",
    OSC "1337;File=inline=1;inline=0:eA==\a",
    OSC "1337;RequestUpload=format=tgz\a",
    OSC "1337;ReportVariable=eA==\a",
    OSC "1337;OpenURL=:eA==\a",
    OSC "9;7;calc\a",
    OSC "0;a\xc2\x9c\xc2\x9d"
        "52;c;?\a",
    OSC "0;cut short" OSC "52;c;?\a",
    "\33_Ga=T,t=f;eA==" ST,
    "\33_Gt=d,t=s;eA==" ST,
    "\33_Gt\n=t;eA==" ST,
    "\33_far2l1" ST,
    DCS "@kitty-cmd{}" ST,
    DCS "1000p" ST,
    DCS "$q;date\r" ST,
    "\33^x" ST,
    "\33[21t",
    "\33[021;1t",
    "\33[5i",
    "\33[1;1;1;1;1;1*y",
    "\33%@",
    DCS "tmux;\33" OSC "52;c;?\a" ST,
    DCS "tmux;\33\33_Gt=f;eA==\33" ST ST,
    DCS "tmux;\33" OSC "52;c;" ST DCS "tmux;?\a" ST,
    DCS "tmux;\33" DCS "tmux;\33\33\33" OSC "52;c;?\a" ST,
    DCS OSC "52;c;?\a" ST,
    DCS OSC "5" ST DCS "2;c;?\a" ST,
};

static void assert_passed(const char *output, const char *expected)
{
    scoped(filter_free) struct filter filter = { 0 };
    scoped_buf struct buf passed = { 0 };
    for (const char *at = output; *at; at++)
        filter_feed(&filter, (struct cursor){ at, 1 }, &passed);
    assert_string_equal(passed.data ?: "", expected);
}

static void only_what_is_harmless_reaches_the_terminal(void **state)
{
    for (size_t round = 0; round < 3000; round++) {
        scoped_buf struct buf output = { 0 }, expected = { 0 };
        buf_add(&output, &(char){ (char)('0' + pick(9)) }, 1);
        buf_add(&expected, output.data, 1);
        for (size_t n = 1 + pick(4); n > 0; n--) {
            const char *kept = PICK(harmless);
            buf_printf(&output, "%s%s", PICK(harmful), kept);
            buf_add_text(&expected, kept);
        }
        assert_passed(output.data, expected.data);
        if (round % 10 == 0)
            check_variants(&output);
    }
}

static void what_terminals_read_differently_is_respelt(void **state)
{
    assert_passed("\33\n]52;c;?\a", "\n");
    assert_passed("\33[1\r;2m", "\r\33[1;2m");
    assert_passed("\x9d"
                  "a\xc2\x9d"
                  "b\xe0\x82\x9d",
                  "?a\xc2?b\xe0\x82?");
    assert_passed("a\33", "a");
    assert_passed(OSC "Ra" OSC "P1ff0000b", OSC "R" ST "a" OSC "P1ff0000" ST "b");
    assert_passed(DCS OSC "52;c;" ST DCS "aGk=\a" ST, DCS OSC "52;c;aGk=\a" ST);
    assert_passed(DCS "tmux;\33\33_Gm=0\33" ST ST, DCS "tmux;\33\33_Gm=0\33" ST ST DCS "\\" ST);
    assert_passed(DCS "tmux;a\33cb", "\33cb");
}

static void a_string_is_held_only_up_to_a_limit(void **state)
{
    static char piece[1 << 20];
    memset(piece, 'A', sizeof piece);
    scoped(filter_free) struct filter filter = { 0 };
    scoped_buf struct buf passed = { 0 };
    filter_feed(&filter, cursor_of(OSC "52;c;"), &passed);
    for (size_t len = 0; len <= FILTER_MAX_HELD; len += sizeof piece)
        filter_feed(&filter, (struct cursor){ piece, sizeof piece }, &passed);
    assert_int_equal(filter.outer.held.len, FILTER_MAX_HELD);
    filter_feed(&filter, cursor_of("\aafter"), &passed);
    assert_string_equal(passed.data, "after");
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
        cmocka_unit_test(only_what_is_harmless_reaches_the_terminal),
        cmocka_unit_test(what_terminals_read_differently_is_respelt),
        cmocka_unit_test(a_string_is_held_only_up_to_a_limit),
        cmocka_unit_test(seeded_streams_keep_the_properties),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
