#include "expect.h"
#include "net_samples.h"

#include <stdio.h>

#include "base/alloc.h"
#include "inbound/sessions.h"

static struct mcp_session numbered(size_t number)
{
    static char id[32];
    snprintf(id, sizeof id, "%zu", number);
    return (struct mcp_session){ CURSOR_OF("/mcp"), text_bytes(id) };
}

static void a_greedy_caller_loses_only_its_own(void **state)
{
    struct mcp_sessions *sessions = mcp_sessions_new();
    assert_true(mcp_sessions_bind(sessions, "modest", numbered(0)));
    for (size_t i = 1; i <= MCP_MAX_SESSIONS; i++) {
        assert_true(mcp_sessions_bind(sessions, "greedy", numbered(i)));
        assert_true(mcp_sessions_has(sessions, "greedy", numbered(1)));
    }
    assert_false(mcp_sessions_know(sessions, numbered(2)));
    assert_true(mcp_sessions_has(sessions, "greedy", numbered(3)));
    assert_true(mcp_sessions_has(sessions, "modest", numbered(0)));
    assert_false(mcp_sessions_has(sessions, "greedy", numbered(0)));
    mcp_sessions_end(sessions, "greedy", numbered(0));
    assert_true(mcp_sessions_know(sessions, numbered(0)));
    mcp_sessions_end(sessions, "modest", numbered(0));
    assert_false(mcp_sessions_know(sessions, numbered(0)));
    mcp_sessions_free(sessions);
}

static bool resembles(const struct mcp_sessions *sessions, const char *raw)
{
    scoped(target_free) struct target target = { 0 };
    struct error err;
    assert_true(target_canonicalize(text_bytes(raw), false, &target, &err));
    return mcp_sessions_resemble(sessions, &target, true);
}

static void endpoints_are_known_in_any_spelling(void **state)
{
    static const char *const spellings[] = { "/x?a=1;TOKEN=7", "/m?%74oken=7", "/Rooms/9/post" };
    struct mcp_sessions *sessions = mcp_sessions_new();
    struct mcp_session shared = { CURSOR_OF("/rooms/8/post") };
    for (size_t i = 0; i < ARRAY_LEN(spellings); i++)
        assert_false(resembles(sessions, spellings[i]));
    assert_true(mcp_sessions_bind(sessions, "a", (struct mcp_session){ CURSOR_OF("/m?token=7") }));
    assert_true(mcp_sessions_bind(sessions, "a", shared) &&
                mcp_sessions_bind(sessions, "a", shared));
    for (size_t i = 0; i < ARRAY_LEN(spellings); i++)
        assert_true(resembles(sessions, spellings[i]));
    assert_false(resembles(sessions, "/mcp?key=1"));

    mcp_sessions_end(sessions, "a", shared);
    assert_true(mcp_sessions_has(sessions, "a", shared));
    mcp_sessions_end(sessions, "a", shared);
    assert_false(mcp_sessions_has(sessions, "a", shared));
    mcp_sessions_free(sessions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_greedy_caller_loses_only_its_own),
        cmocka_unit_test(endpoints_are_known_in_any_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
