/* A sandbox's directory in the node's state, sandboxes/ID. */
#pragma once

#include "node/node.h"
#include "record/segments.h"
#include "supervisor/protocol.h"

#define BOX_POLICY "policy.json"
#define BOX_AUDIT "audit.jsonl"
#define BOX_AUDIT_SECOND "audit.2.jsonl"
#define BOX_OUTPUT "output"
#define BOX_END "end.json"
#define BOX_CONTROL "control.sock"
#define BOX_HOME "home"

struct box_files {
    char id[13];
    char *path;
    int policy;        /* open for writing, in a new directory */
    int fds[LOAD_FDS]; /* for the supervisor */
};

/* A new directory; or that of a sandbox which is to start again. */
must_check struct box_files *box_files_create(const struct node *node, struct error *err);
must_check struct box_files *box_files_reopen(const struct node *node, const char *id,
                                              struct error *err);
void box_files_free(struct box_files *files);

/* A new directory is unclaimed until a stored record names it. No command runs before that, so one
 * that a killed node left unclaimed holds nothing of value. The mark is the sticky bit, which comes
 * with the directory itself and costs no file. */
void box_files_claim(const char *path);
bool box_files_are_unclaimed(const char *path);

/* Frees it, and removes a directory that no sandbox came to have. */
void box_files_discard(struct box_files *files);

/* The path of a sandbox's file, or with NULL of its directory. */
must_check char *box_files_path(const struct node *node, const char *id, const char *name);

/* Opens both files of a sandbox's audit log. For reading, one that is absent is left as -1. */
must_check bool box_files_open_audit(const struct node *node, const json_t *record, bool to_append,
                                     int ret[SEGMENTS], struct error *err);

/* Calls `each` with every line that the log still has, oldest first and without its LF. */
must_check bool box_files_read_audit(const struct node *node, const json_t *record,
                                     void (*each)(struct cursor line, void *owner), void *owner,
                                     struct error *err);
