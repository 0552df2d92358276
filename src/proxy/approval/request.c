#include "proxy/approval/request.h"

#define PATCH_TOOL "apply_patch"

enum {
    MAX_TOOL_NAME = 256,
};

static bool is_text(const json_t *value)
{
    return json_string_length(value) > 0;
}

static bool is_name(const json_t *value)
{
    return is_text(value) && json_string_length(value) <= MAX_TOOL_NAME;
}

static bool is_words(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_string(json_array_get(value, i)))
            return false;
    return json_array_size(value) > 0;
}

static bool is_true(const json_t *value)
{
    return json_is_true(value);
}

static const struct member {
    const char *name, *as; /* in a request, and in a subject */
    bool (*is_valid)(const json_t *value);
    const char *needs, *excludes;
} members[] = {
    { "tool", "tool", is_name },
    { "input", "input", NULL, "tool" },
    { "command", "line", is_text, NULL, "argv" },
    { "argv", "argv", is_words },
    { "program", "program", is_text, "argv" },
    { "workdir", "workdir", is_text },
    { "patch", "patch", is_text, NULL, "question" },
    { "url", "url", is_text, "tool", "command" },
    { "writes", "writes", is_words, "tool" },
    { "prompt", "prompt", is_true, "tool", "question" },
    { "question", "question", is_text },
    { "options", "options", is_words, "question" },
};

static bool has(const json_t *object, const char *member)
{
    return member && json_object_get(object, member);
}

static bool runs_something(const json_t *action)
{
    return has(action, "line") || has(action, "argv");
}

static json_t *bad_action(struct error *err)
{
    error_set_hint(err, "send `tool` and `input`, `command`, `argv`, `patch` or `question`");
    return NULL;
}

/* A member that is not understood is refused: it might be the one that mattered. */
json_t *gate_read_request(const json_t *request, struct error *err)
{
    scoped_json json_t *action = json_object();
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)request, name, value) {
        const struct member *member = members, *end = members + ARRAY_LEN(members);
        while (member < end && strcmp(member->name, name) != 0)
            member++;
        if (member == end || (member->is_valid && !member->is_valid(value)) ||
            (member->needs && !has(request, member->needs)) || has(request, member->excludes)) {
            error_set(err, "bad_request", "`%.64s` is unknown, malformed or out of place", name);
            return bad_action(err);
        }
        json_object_set(action, member->as, value);
    }
    bool is_text_only = has(action, "patch") || has(action, "question");
    if (runs_something(action) ? is_text_only : !is_text_only && !has(action, "tool")) {
        error_set(err, "bad_request", "the gate is asked about one action at a time");
        return bad_action(err);
    }
    if (has(action, "patch") && !has(action, "tool"))
        json_object_set_new(action, "tool", json_string(PATCH_TOOL));
    return move_ptr(&action);
}
