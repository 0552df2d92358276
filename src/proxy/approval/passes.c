#include "proxy/approval/passes.h"

#include <string.h>

#include "base/clock.h"

void passes_add(json_t *passes, const struct ask *ask, json_t *answer, int64_t lifetime_ms)
{
    if (json_array_size(passes) == ASKS_MAX_PASSES)
        json_array_remove(passes, 0);
    json_int_t until = clock_ms(CLOCK_MONOTONIC) + lifetime_ms;
    json_array_append_new(
        passes, json_pack("{s:s, s:O, s:s, s:I, s:o}", "kind", ask_kind_name(ask->kind), "subject",
                          ask->subject, "rule", ask->rule ?: "", "until", until, "answer", answer));
}

static bool same_member(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

/* A hook that names no program was shown without one. The rule that asks must then be the same. */
static bool fits(const json_t *pass, const struct ask *ask)
{
    const json_t *shown = json_object_get(pass, "subject");
    if (ask_kind_of(pass) != ask->kind)
        return false;
    return json_equal(shown, ask->subject) ||
           (ask->kind == ASK_COMMAND && !json_object_get(shown, "program") && ask->rule &&
            same_member(shown, ask->subject, "argv") &&
            same_member(shown, ask->subject, "workdir") &&
            strcmp(json_get_string(pass, "rule"), ask->rule) == 0);
}

json_t *passes_take(json_t *passes, const struct ask *ask)
{
    int64_t now = clock_ms(CLOCK_MONOTONIC);
    while (json_array_size(passes) && json_get_integer(json_array_get(passes, 0), "until") <= now)
        json_array_remove(passes, 0);
    for (size_t i = 0; i < json_array_size(passes); i++) {
        if (!fits(json_array_get(passes, i), ask))
            continue;
        json_t *answer = json_incref(json_object_get(json_array_get(passes, i), "answer"));
        json_array_remove(passes, i);
        return answer;
    }
    return NULL;
}
