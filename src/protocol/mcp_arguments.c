#include "protocol/mcp_arguments.h"

#include "protocol/json_scan.h"

static enum match follow(const struct condition *condition, size_t step, bool denies,
                         const struct json_span *value);

static enum match match_value(const struct condition *condition, const struct json_span *value)
{
    if (value->kind != JSON_KIND_STRING)
        return condition_match_other(condition, value->text);
    scoped_free char *room = json_scan_room(value);
    return condition_match_string(condition, json_scan_string(value, room));
}

/* An allow needs every element, and a deny any. A server may take none to mean all. */
static enum match follow_elements(const struct condition *condition, size_t step, bool denies,
                                  struct cursor rest)
{
    enum match harmless = denies ? MATCH_NO : MATCH_YES, match = MATCH_UNCLEAR;
    for (struct json_span element; json_scan_element(&rest, &element);)
        if ((match = follow(condition, step + 1, denies, &element)) != harmless)
            break;
    return match;
}

/* Parsers differ on which of two like keys counts, and on whether a near one does. */
static enum match follow_member(const struct condition *condition, size_t step, bool denies,
                                struct cursor rest)
{
    struct json_span found = { 0 };
    for (struct json_span key, value; json_scan_member(&rest, &key, &value);) {
        scoped_free char *room = json_scan_room(&key);
        struct cursor name = json_scan_string(&key, room);
        if (!json_scan_resembles(name, condition->steps[step]))
            continue;
        if (found.kind != JSON_KIND_ABSENT || !cursor_equal(name, condition->steps[step]))
            return MATCH_UNCLEAR;
        found = value;
    }
    if (found.kind != JSON_KIND_ABSENT)
        return follow(condition, step + 1, denies, &found);
    return !condition->optional ? MATCH_UNCLEAR : denies ? MATCH_NO : MATCH_YES;
}

static enum match follow(const struct condition *condition, size_t step, bool denies,
                         const struct json_span *value)
{
    if (step == condition->step_count)
        return match_value(condition, value);
    if (cursor_empty(&condition->steps[step]))
        return value->kind == JSON_KIND_ARRAY
                   ? follow_elements(condition, step, denies, value->text)
                   : MATCH_UNCLEAR;
    return value->kind == JSON_KIND_OBJECT ? follow_member(condition, step, denies, value->text)
                                           : MATCH_UNCLEAR;
}

bool arguments_apply(const struct conditions *conditions, struct cursor arguments)
{
    arguments = cursor_trimmed(arguments);
    if (cursor_empty(&arguments) || arguments.data[0] != '{')
        return conditions->denies;
    for (size_t i = 0; i < conditions->count; i++) {
        enum match match = follow_member(&conditions->items[i], 0, conditions->denies, arguments);
        if (conditions->denies ? match == MATCH_NO : match != MATCH_YES)
            return false;
    }
    return true;
}
