/* Whether a workload may do something to a path: the pure half of init's file broker.
 *
 * A mount can only cover a file that exists, and the host undoes it by replacing that file. These
 * rules go by name instead, so they hold whatever is or was there. Every path is the real one, with
 * no link in it. */
#pragma once

#include <sys/types.h>

#include "base/strv.h"

enum zone_kind {
    ZONE_PRIVATE,  /* the sandbox's own; the host never looks */
    ZONE_WRITABLE, /* shared with the host */
    ZONE_READ_ONLY,
    ZONE_PROTECT,
    ZONE_DENY,
    ZONE_KINDS,
};

struct guard {
    struct strv zones[ZONE_KINDS]; /* the longest that holds a path decides, and any deny */
    struct strv git_dirs;          /* the project's own, whatever they are called */
    struct strv sockets;           /* the host's Unix sockets that the policy names */
    struct strv login_names;       /* with a login: the patterns of all that LENT_LOGIN may hold */
    char *workdir, *home;
    bool fold_case; /* some shared file system may ignore case */

    struct zone *index;
    size_t indexed;
};

/* Call once the zones are complete, and before anything is judged. cursor_guard does. */
void guard_index(struct guard *guard);

enum guard_action {
    GUARD_READ,
    GUARD_WRITE, /* to a file that exists */
    GUARD_CHANGE_MODE,
    GUARD_CREATE,
    GUARD_DELETE,
    GUARD_MOVE_FROM,
    GUARD_MOVE_TO,
    GUARD_LINK_FROM,
    GUARD_LINK_TO,
};

struct guard_request {
    enum guard_action action;
    const char *path;
    mode_t type;       /* S_IFREG and so on, of the file that is or would be there */
    const char *other; /* a new symbolic link's target, or where GUARD_MOVE_TO comes from */
};

enum guard_verdict {
    GUARD_ALLOW,
    GUARD_REFUSE,
    GUARD_REFUSE_PARENT, /* the rule is about a path beneath this one */
    GUARD_INSPECT,       /* allowed if guard_accepts_content says so of what the file will hold */
};

/* With a refusal, *ret_rule is "deny", "read_only", "protect" or "git". */
must_check enum guard_verdict
guard_judge(const struct guard *guard, const struct guard_request *request, const char **ret_rule);

/* It may respell `content`. If it is false, *ret_detail says what is wrong, to free(). */
must_check bool guard_accepts_content(const struct guard *guard, const char *path,
                                      struct cursor before, struct buf *content, char **ret_detail);

/* Inspected content is written under this name, which no workload may touch, and then renamed. */
#define GUARD_TEMPORARY ".cordon-inspected"

/* Whether reading needs judging too. */
static inline bool guard_watches_reads(const struct guard *guard)
{
    return guard->zones[ZONE_DENY].len > 0;
}

void guard_free(struct guard *guard);
void buf_put_guard(struct buf *out, const struct guard *guard);
must_check bool cursor_guard(struct cursor *in, struct guard *ret);
