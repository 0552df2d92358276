/* Joins the lessons into one policy, and writes that for a person to read. */
#include <ctype.h>

#include "base/alloc.h"
#include "base/path.h"
#include "compiler/learn/lessons.h"
#include "policy/amend.h"

enum {
    MAX_ID_STEM = 40,
};

/* Appends `item`, unless the last differs from it only in the list at `key`, which then grows. */
static void append_joined(json_t *list, const json_t *item, const char *key)
{
    json_t *last = json_array_get(list, json_array_size(list) - 1), *value;
    json_t *held = json_object_get(last, key);
    scoped_json json_t *alike = json_deep_copy(item);
    json_object_set(alike, key, held);
    if (!held || !json_object_get(item, key) || !json_equal(alike, last)) {
        json_array_append_new(list, json_deep_copy(item));
        return;
    }
    size_t i;
    json_array_foreach (json_object_get(item, key), i, value)
        if (!json_array_holds(held, value))
            json_array_append(held, value);
}

static char *id_for(const json_t *rules, const char *program)
{
    scoped_free char *stem = xasprintf("learnt-%.*s", MAX_ID_STEM, path_name(program));
    for (char *at = stem; *at; at++)
        *at = isalnum((uint8_t)*at) ? (char)tolower((uint8_t)*at) : '-';
    char *id = xstrdup(stem);
    for (unsigned n = 2; json_object_get(rules, id); n++) {
        free(id);
        id = xasprintf("%s-%u", stem, n);
    }
    return id;
}

static json_t *network_section(const json_t *endpoints)
{
    size_t i;
    const json_t *lesson;
    json_t *rules = json_object();
    scoped_json json_t *list = json_values_by_key(endpoints);
    scoped_json json_t *by_program = json_object();
    json_array_foreach (list, i, lesson) {
        const char *program = json_get_string(lesson, "program");
        if (!json_object_get(by_program, program)) {
            scoped_free char *id = id_for(rules, program);
            json_t *rule = json_pack("{s:[{s:s}], s:[]}", "binaries", "path", program, "endpoints");
            json_object_set_new(rules, id, rule);
            json_object_set(by_program, program, json_object_get(rule, "endpoints"));
        }
        append_joined(json_object_get(by_program, program), json_object_get(lesson, "endpoint"),
                      "rules");
    }
    return rules;
}

static json_t *join_lessons(const struct lessons *lessons)
{
    size_t i;
    const json_t *entry;
    json_t *policy = json_object(), *entries = json_array();
    scoped_json json_t *each = json_values_by_key(lessons->entries);
    json_array_foreach (each, i, entry)
        append_joined(entries, entry, "allow");
    if (json_object_size(lessons->paths) > 0)
        json_object_set_new(policy, "filesystem_policy",
                            json_pack("{s:o}", "read_write", json_values_by_key(lessons->paths)));
    if (json_object_size(lessons->endpoints) > 0)
        json_object_set_new(policy, "network_policies", network_section(lessons->endpoints));
    if (json_object_size(lessons->rules) > 0)
        json_object_set_new(policy, "rules", json_values_by_key(lessons->rules));
    if (json_array_size(entries) > 0)
        json_object_set(policy, "inbound_policy", entries);
    json_decref(entries);
    return policy;
}

/* Maps are blocks, and so is an item that has rules. All else has a line to itself. The keys of
 * blocks are Cordon's own. */
static void write_block(struct buf *out, const json_t *map, int margin, bool after_dash)
{
    const char *key;
    const json_t *value, *item;
    size_t i;
    json_object_foreach ((json_t *)map, key, value) {
        buf_printf(out, "%*s%s:%s", after_dash ? 0 : margin, "", key,
                   json_is_object(value) || json_is_array(value) ? "\n" : " ");
        after_dash = false;
        if (json_is_object(value)) {
            write_block(out, value, margin + 2, false);
        } else if (!json_is_array(value)) {
            amend_write_value(out, value);
            buf_add_text(out, "\n");
        }
        json_array_foreach (value, i, item) {
            buf_printf(out, "%*s- ", margin + 2, "");
            if (json_object_get(item, "rules")) {
                write_block(out, item, margin + 4, true);
                continue;
            }
            amend_write_value(out, item);
            buf_add_text(out, "\n");
        }
    }
}

json_t *lessons_report(const struct lessons *lessons)
{
    size_t i;
    const json_t *note;
    json_t *policy = join_lessons(lessons), *left_out = json_values_by_key(lessons->left_out);
    scoped_buf struct buf text = { 0 };
    buf_add_text(&text,
                 json_object_size(policy) > 0
                     ? "# To add to cordon.yaml. A workload chose all of this: keep only what "
                       "it should have.\n"
                     : "# There is nothing to add.\n");
    write_block(&text, policy, 0, false);
    if (json_array_size(left_out) > 0)
        buf_add_text(&text, "\n# Left out:\n");
    json_array_foreach (left_out, i, note) {
        buf_add_text(&text, "#   ");
        amend_write_value(&text, json_object_get(note, "subject"));
        buf_add_text(&text, ": ");
        amend_write_value(&text, json_object_get(note, "why"));
        buf_add_text(&text, "\n");
    }
    if (lessons->overflowed)
        buf_printf(&text, "\n# There were more than %d. The later ones are not here.\n",
                   LESSONS_MAX);
    return json_pack("{s:s, s:o, s:o, s:b}", "text", text.data, "additions", policy, "left_out",
                     left_out, "complete", !lessons->overflowed);
}
