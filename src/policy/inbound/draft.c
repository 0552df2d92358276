/* Each file's `inbound_policy` stays a part of its own, since which caller is the most specific is
 * settled within one. Parts of the highest standing grant; the others only deny. */
#include <string.h>

#include "base/alloc.h"
#include "policy/canonical.h"
#include "policy/inbound/inbound.h"
#include "policy/inbound/reading.h"

/* An untrusted part grants only where there is no other, and so every caller would be admitted. */
enum standing {
    STANDING_UNTRUSTED,
    STANDING_TRUSTED,
    STANDING_LOCKED,
};

void inbound_draft_free(struct inbound_draft *draft)
{
    json_decref(draft->services);
    json_decref(draft->entries);
    json_decref(draft->parts);
    *draft = (struct inbound_draft){ 0 };
}

void draft_set_origin(json_t *object, const struct origin *at)
{
    json_object_set_new(object, "at",
                        json_pack("{s:o*, s:i, s:i}", "file",
                                  at->file ? json_escaped(at->file) : NULL, "line", (int)at->line,
                                  "column", (int)at->column));
}

struct origin draft_origin(const json_t *object)
{
    const json_t *at = json_object_get(object, "at");
    return (struct origin){ json_get_string(at, "file"), (unsigned)json_get_integer(at, "line"),
                            (unsigned)json_get_integer(at, "column") };
}

bool draft_read_protocol(const char *key, const struct tree *value, void *object, struct error *err)
{
    static const char *const words[] = { "a2a", "mcp", "tcp", NULL };
    size_t word;
    return schema_word(key, value, words, &word, err) &&
           json_object_set_new(object, key, json_string(words[word])) == 0;
}

enum protocol draft_protocol(const json_t *object)
{
    const char *name = json_get_string(object, "protocol") ?: "";
    return strcmp(name, "a2a") == 0   ? PROTOCOL_A2A
           : strcmp(name, "mcp") == 0 ? PROTOCOL_MCP
                                      : PROTOCOL_TCP;
}

/* Merging */

static void add_part(struct inbound_draft *into, json_t *entries, const char *layer,
                     enum standing standing)
{
    if (!entries)
        return;
    into->parts = into->parts ?: json_array();
    json_array_append_new(into->parts, json_pack("{s:s, s:i, s:O}", "layer", layer, "standing",
                                                 standing, "entries", entries));
}

static enum standing standing_of(const json_t *part)
{
    return (enum standing)json_get_integer(part, "standing");
}

static enum standing highest_standing(const json_t *parts)
{
    enum standing highest = STANDING_UNTRUSTED;
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (standing_of(json_array_get(parts, i)) > highest)
            highest = standing_of(json_array_get(parts, i));
    return highest;
}

void inbound_merge(struct inbound_draft *into, const struct inbound_draft *draft, const char *layer,
                   bool locked)
{
    if (draft->services) {
        into->services = into->services ?: json_array();
        json_array_extend(into->services, draft->services);
    }
    add_part(into, draft->entries, layer, locked ? STANDING_LOCKED : STANDING_TRUSTED);
}

void inbound_narrow(struct inbound_draft *into, const struct inbound_draft *draft,
                    const char *layer, struct strv *left_out)
{
    if (draft->services)
        strv_add(left_out, "services");
    if (json_array_size(draft->entries) > 0 && highest_standing(into->parts) > STANDING_UNTRUSTED)
        strv_add(left_out, "inbound_policy");
    add_part(into, draft->entries, layer, STANDING_UNTRUSTED);
}

/* Writing */

static json_t *write_part(const json_t *part, bool grants)
{
    json_t *list = json_array(), *entry;
    size_t i;
    json_array_foreach (json_object_get(part, "entries"), i, entry) {
        json_t *written = json_copy(entry);
        json_object_del(written, "at");
        json_object_set(written, "layer", json_object_get(part, "layer"));
        if (!grants) {
            json_object_del(written, "allow");
            json_object_set_new(written, "only_denies", json_true());
        }
        json_array_append_new(list, written);
    }
    canonical_sort(list);
    return list;
}

/* "part" tells the files of one layer apart, where it has several. */
static json_t *write_entries(const json_t *parts)
{
    scoped_json json_t *lists = json_array(), *counts = json_object();
    enum standing highest = highest_standing(parts);
    json_t *all = json_array(), *part, *entry;
    size_t i, j;
    json_array_foreach (parts, i, part)
        if (json_array_size(json_object_get(part, "entries")) > 0)
            json_array_append_new(lists, write_part(part, standing_of(part) == highest));
    if (json_array_size(lists) > 1)
        canonical_sort(lists);
    json_array_foreach (lists, i, part) {
        const char *layer = json_get_string(json_array_get(part, 0), "layer");
        json_int_t count = json_get_integer(counts, layer) + 1;
        json_object_set_new(counts, layer, json_integer(count));
        json_array_foreach (part, j, entry)
            if (count > 1)
                json_object_set_new(entry, "part", json_integer(count));
        json_array_extend(all, part);
    }
    return all;
}

static bool write_members(const struct inbound_draft *merged, json_t *document, struct error *err)
{
    unsigned named = 0;
    if (merged->parts) {
        json_t *entries = write_entries(merged->parts);
        json_object_set_new(document, "inbound_policy", entries);
        for (size_t i = 0; i < json_array_size(entries); i++)
            named |= 1U << draft_protocol(json_array_get(entries, i));
    }
    if (!merged->services)
        return true;
    scoped_json json_t *section = json_object();
    return services_settle(merged->services, named, section, err) &&
           json_object_set(document, "services", section) == 0;
}

/* After a failure, which inbound_check reports, there are no services. */
void inbound_write(const struct inbound_draft *merged, json_t *document)
{
    struct error unused;
    write_members(merged, document, &unused);
}

/* The ceiling */

/* The first thing that the entry allows and the ceiling does not, wildcards being read as letters.
 * This only warns the author: whatever passes grants nothing. */
static const char *find_excess(const struct inbound_policy *ceiling, const json_t *entry)
{
    const char *caller = json_get_string(entry, "caller");
    struct service service = { .protocol = draft_protocol(entry) };
    struct admission *admission = admission_new(ceiling, &service, caller);
    const json_t *allow = json_object_get(entry, "allow");
    bool grants = allow || !json_object_get(entry, "deny");
    const char *excess = grants && !admission_admit(admission).allowed ? caller : NULL;
    for (size_t i = 0; !excess && i < json_array_size(allow); i++) {
        const json_t *item = json_array_get(allow, i);
        const char *text = json_string_value(item) ?: json_get_string(item, "operation");
        scoped_free char *name = xstrndup(text, strcspn(text, ":"));
        const char *target = text + strlen(name) + (strchr(text, ':') != NULL);
        if (!admission_may_use(admission, name, cursor_of(target)))
            excess = text;
    }
    admission_free(admission);
    return excess;
}

static bool check_part(const struct inbound_policy *ceiling, const json_t *part, struct error *err)
{
    size_t i;
    const json_t *entry;
    json_array_foreach (json_object_get(part, "entries"), i, entry) {
        const char *excess = find_excess(ceiling, entry);
        struct origin at = draft_origin(entry);
        if (excess)
            return fail_at_as(
                err, "rule_locked", &at, "remove it, or allow it in the workspace's policy.yaml",
                "the workspace locks `inbound_policy`, and does not allow `%.200s`", excess);
    }
    return true;
}

static bool check_ceiling(const json_t *parts, struct error *err)
{
    scoped_json json_t *locked = json_array();
    size_t i;
    json_t *part;
    json_array_foreach (parts, i, part)
        if (standing_of(part) == STANDING_LOCKED)
            json_array_append(locked, part);
    scoped_json json_t *document = json_pack("{s:o}", "inbound_policy", write_entries(locked));
    struct inbound_policy *ceiling = NULL;
    bool sound = inbound_load(document, &ceiling, err);
    json_array_foreach (parts, i, part)
        sound = sound && (standing_of(part) != STANDING_TRUSTED || check_part(ceiling, part, err));
    inbound_free(ceiling);
    return sound;
}

bool inbound_check(const struct inbound_draft *merged, struct error *err)
{
    scoped_json json_t *document = merged->services ? json_object() : NULL;
    return (!document || write_members(merged, document, err)) &&
           (highest_standing(merged->parts) != STANDING_LOCKED ||
            check_ceiling(merged->parts, err));
}
