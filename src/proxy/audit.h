/* A sandbox's audit log: one OCSF 1.8.0 event per decision, as JSON Lines, and a tally of the
 * refusals for the summary that ends a run. Recording is false if the event could not be stored,
 * and then what it describes must be refused. */
#pragma once

#include "base/json.h"

struct audit;

struct audit_source {
    const char *sandbox, *identity, *digest;
    unsigned revision;
};

/* Takes over `fd`, which is open for appending. Copies `source`. Writes nothing yet. */
must_check struct audit *audit_new(int fd, const struct audit_source *source);
void audit_free(struct audit *audit);

/* The process behind a decision. Its text comes from the workload. */
struct actor {
    uint32_t pid;
    struct strv programs; /* its executable, then each ancestor's */
};

/* A process that the node asked for: the workload, an `exec` or a `cp`. */
must_check bool audit_launch(struct audit *audit, const struct strv *argv);

/* A refusal by init. `operation` is "read", "write", "create", "delete", "rename", "chmod" or
 * "connect" (to a Unix socket). `rule` is "deny", "read_only", "protect", "git", "setid" or
 * "host_socket". `detail` may be empty; for "git" it can name a configuration key. */
void audit_file_refusal(struct audit *audit, const struct actor *actor, const char *operation,
                        const char *path, const char *rule, const char *detail);

/* [{subject, reason, rule, revision, count, remedy}], bounded, in order of first appearance.
 * `remedy` is a flag or a policy line that would allow it, and absent if nothing would. */
must_check json_t *audit_refusals(const struct audit *audit);
