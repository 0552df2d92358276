#include "proxy/approval/passes.h"

#include <string.h>

#include "base/clock.h"
#include "base/path.h"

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

/* `npm publish` is executed as `/usr/bin/env node /usr/bin/npm publish`. */
static bool is_same_script(const json_t *shown, const struct ask *ask)
{
    const json_t *typed = json_object_get(shown, "argv");
    const json_t *run = json_object_get(ask->subject, "argv");
    if (ask->script == 0 || ask->script + json_array_size(typed) != json_array_size(run))
        return false;
    for (size_t i = 1; i < json_array_size(typed); i++)
        if (!json_equal(json_array_get(typed, i), json_array_get(run, ask->script + i)))
            return false;
    const char *name = json_string_value(json_array_get(typed, 0));
    const char *path = json_string_value(json_array_get(run, ask->script));
    return name && path && strcmp(path_name(name), path_name(path)) == 0;
}

/* A hook that names no program was shown without one. The rule that asks must then be the same. */
static bool fits(const json_t *pass, const struct ask *ask)
{
    const json_t *shown = json_object_get(pass, "subject");
    if (ask_kind_of(pass) != ask->kind)
        return false;
    return json_equal(shown, ask->subject) ||
           (ask->kind == ASK_COMMAND && !json_object_get(shown, "program") && ask->rule &&
            (same_member(shown, ask->subject, "argv") || is_same_script(shown, ask)) &&
            same_member(shown, ask->subject, "workdir") &&
            strcmp(json_get_string(pass, "rule"), ask->rule) == 0);
}

size_t passes_find(json_t *passes, const struct ask *ask)
{
    int64_t now = clock_ms(CLOCK_MONOTONIC);
    while (json_array_size(passes) && json_get_integer(json_array_get(passes, 0), "until") <= now)
        json_array_remove(passes, 0);
    size_t i = 0;
    while (i < json_array_size(passes) && !fits(json_array_get(passes, i), ask))
        i++;
    return i;
}

json_t *passes_take(json_t *passes, const struct ask *ask)
{
    size_t i = passes_find(passes, ask);
    json_t *answer = json_incref(json_object_get(json_array_get(passes, i), "answer"));
    json_array_remove(passes, i);
    return answer;
}
