#include "node/removal.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "node/approvals.h"
#include "node/box_files.h"
#include "node/record.h"
#include "node/store.h"

#define MARK ".removing" /* after the id: a symbolic link, whose text is the name */

/* The files go first: that makes room for the commit, and a record can be removed again. */
bool removal_run(struct node *node, const json_t *record, struct error *err)
{
    const char *name = json_get_string(record, "name");
    scoped_free char *path = box_files_path(node, json_get_string(record, "id"), NULL);
    scoped_free char *mark = xasprintf("%s" MARK, path);
    (void)!symlink(name, mark); /* a disk too full for it is no reason to keep it full */
    bool removed = file_remove_tree(path)
                       ? store_remove(node->store, name, err)
                       : fail_errno(err, "state_unusable", "cannot remove all of %s", path);
    if (removed)
        approvals_remove(node, record);
    unlink(mark);
    return removed;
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
        done = removal_run(node, record, &err);
    if (done)
        unlink(mark);
    else
        fprintf(stderr, "cordond: cannot finish removing %s: %s\n", name, err.message);
    return true;
}
