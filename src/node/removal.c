#include "node/removal.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "node/approvals.h"
#include "node/box_files.h"
#include "node/receipts.h"
#include "node/record.h"
#include "node/recovery.h"
#include "node/store.h"
#include "node/web/journal.h"

#define MARK ".removing" /* after the id: a symbolic link, whose text is the name */

/* An edited record's id may lead to another sandbox's files, or to any directory. */
static bool find_if_id_is_own(struct node *node, const json_t *record, bool *ret, struct error *err)
{
    bool edited;
    const char *id = json_get_string(record, "id");
    scoped_json json_t *vouched =
        receipts_last(node, json_get_string(record, "name") ?: "", &edited, err);
    *ret = id[0] && !id[strspn(id, "0123456789abcdef")];
    if (vouched || !*ret)
        return true;
    scoped_json json_t *claimants = store_find(node->store, STORE_WITH_ID, id, err);
    *ret = json_array_size(claimants) <= 1;
    return claimants != NULL;
}

/* The files go first: that makes room for the commit, and a record can be removed again. */
static bool remove_all(struct node *node, const json_t *record, struct error *err)
{
    const char *name = json_get_string(record, "name");
    scoped_free char *path = box_files_path(node, json_get_string(record, "id"), NULL);
    scoped_free char *mark = xasprintf("%s" MARK, path);
    (void)!symlink(name, mark); /* a disk too full for it is no reason to keep it full */
    bool removed = file_remove_tree(path)
                       ? journal_remove(node, record, err)
                       : fail_errno(err, "state_unusable", "cannot remove all of %s", path);
    if (removed)
        approvals_remove(node, record);
    unlink(mark);
    return removed;
}

bool removal_run(struct node *node, const json_t *record, struct error *err)
{
    bool is_own;
    if (!find_if_id_is_own(node, record, &is_own, err))
        return false;
    if (!is_own)
        return journal_remove(node, record, err);
    scoped_json json_t *copy = json_deep_copy(record);
    return recovery_end_orphan(node, json_get_string(record, "id"), copy, err) &&
           remove_all(node, record, err);
}

bool removal_resume(struct node *node, const char *entry)
{
    if (!text_ends_with(entry, MARK))
        return false;
    struct error err;
    char name[128] = "";
    scoped_json json_t *record = NULL;
    scoped_free char *mark = box_files_path(node, entry, NULL);
    (void)!readlink(mark, name, sizeof name - 1);
    bool done = record_load(node, name, &record, &err);
    const char *id = json_get_string(record, "id");
    if (id && text_after(entry, id) && json_is_object(json_object_get(record, "end")))
        done = remove_all(node, record, &err);
    if (done)
        unlink(mark);
    else
        fprintf(stderr, "cordond: cannot finish removing %s: %s\n", name, err.message);
    return true;
}
