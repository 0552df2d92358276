#include "node/delegate/trail.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "node/box.h"
#include "node/token.h"

enum {
    MAX_FILES = 8192,
    MAX_BYTES = 1 << 30,
    PRUNE_EVERY = 8, /* wards */
};

/* Names begin with the time. A log whose sandbox still exists takes no room here. */
static void prune(const char *dir)
{
    struct stat st;
    off_t bytes = 0;
    scoped_strv struct strv names = { 0 };
    file_list_names(dir, &names);
    for (size_t newer = 0; newer < names.len; newer++) {
        scoped_free char *path = path_join(dir, names.items[names.len - 1 - newer]);
        if (lstat(path, &st) < 0 || st.st_nlink > 1)
            continue;
        bytes += st.st_size;
        if (newer >= MAX_FILES || bytes > MAX_BYTES)
            unlink(path);
    }
}

static void link_log(const struct node *node, const json_t *record)
{
    static const char *const segments[] = { BOX_AUDIT, BOX_AUDIT_SECOND };
    static unsigned count;
    long long now = clock_ms(CLOCK_REALTIME);
    scoped_free char *dir = path_join(node->dirs.state, "delegated");
    for (size_t i = 0; i < ARRAY_LEN(segments); i++) {
        scoped_free char *log = box_files_path(node, json_get_string(record, "id"), segments[i]);
        scoped_free char *kept =
            xasprintf("%s/%lld-%s.%s", dir, now, json_get_string(record, "name"), segments[i]);
        if (!file_make_dirs(dir, 0700) || link(log, kept) < 0)
            fprintf(stderr, "cordond: cannot link %s: %m\n", kept);
    }
    if (count++ % PRUNE_EVERY == 0)
        prune(dir);
}

void trail_keep(struct node *node, const struct principal *owner, const json_t *record)
{
    link_log(node, record);
    scoped_free char *actor = client_actor(&(struct client){ .who = *owner });
    scoped_json json_t *note =
        json_pack("{s:s, s:o, s:b, s:s, s:s}", "kind", "change", "title",
                  json_sprintf("made the sandbox %s, with the policy %s",
                               json_get_string(record, "name"), record_digest(record)),
                  "allowed", true, "rule", "delegation", "actor", actor);
    const struct box *parent = owner->inside ? box_find(node, owner->name) : NULL;
    if (parent)
        box_note(node, parent->record, note);
    else
        token_audit(node, note);
}
