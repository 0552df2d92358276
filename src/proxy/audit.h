/* A sandbox's audit log: one OCSF 1.8.0 event per decision, as JSON Lines, and a tally of the
 * refusals for the summary that ends a run. Recording is false if the event could not be stored,
 * and then what it describes must be refused. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "policy/policy.h"

enum {
    AUDIT_BURST = 100, /* identical refusals before they are coalesced */
};

struct audit;

struct audit_source {
    const char *sandbox, *identity, *digest;
    unsigned revision;
    const struct policy *policy; /* for the layers of rules; borrowed until the next revision */
};

/* Takes over `fd`, which is open for appending. Copies `source`. Writes nothing yet. */
must_check struct audit *audit_new(int fd, const struct audit_source *source);

/* Later events carry this digest, revision and policy. */
void audit_revise(struct audit *audit, const struct audit_source *source);

/* For telling a workload of a refusal. The last is "rule R, layer L, revision N". */
unsigned audit_revision(const struct audit *audit);
const char *audit_layer(const struct audit *audit, const char *rule);
must_check char *audit_cite(const struct audit *audit, const char *rule);

/* Writes the counts of coalesced refusals that are still owed. */
void audit_free(struct audit *audit);

/* Writes the counts of the floods that are still being coalesced. */
void audit_flush(struct audit *audit);

/* Flushes. After it, events are stored only until the node or the next supervisor adds one. */
void audit_end(struct audit *audit);

/* Takes over the log's second file, and keeps both within `budget` bytes; 0 is the default. */
void audit_rotate_with(struct audit *audit, int second_fd, off_t budget);

/* {sequence, uid} of the last event that was stored. */
must_check json_t *audit_head(struct audit *audit);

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

struct audit_connection {
    const struct actor *actor; /* NULL for a connection to a published port */
    const char *name;          /* of the destination; it or `address` may be NULL */
    const char *address;
    uint16_t port;
    const char *rule, *reason;
    const char *remedy; /* may be NULL */
};

must_check bool audit_connection_allowed(struct audit *audit, const struct audit_connection *event);
void audit_connection_refused(struct audit *audit, const struct audit_connection *event);

enum audit_outcome {
    AUDIT_ALLOWED,
    AUDIT_TOLERATED, /* would have been refused, but the rule is only audited */
    AUDIT_REFUSED,
};

struct audit_request {
    enum audit_outcome outcome;
    const char *rule;
    const char *reason; /* NULL if plainly allowed */
    bool tls;
    bool under_way, websocket;  /* it was allowed, and its response has begun; as a WebSocket */
    struct cursor method, path; /* without the query; empty if they could not be read */
    const char *protocol;       /* NULL for REST, and else with */
    struct cursor operation, target; /* what the request does in it */
};

/* What a connection's last allowed request will have in common with its next. Zero at first. */
struct audit_memo {
    struct buf text; /* the rule, a NUL, and the start of an event */
    unsigned activity, revision;
};

void audit_memo_free(struct audit_memo *memo);

/* A request on `connection`, whose own rule and reason are not used. A refusal is stored at once.
 * Any other must not go on until audit_commit, which stores all of them or none, is true. */
void audit_request(struct audit *audit, const struct audit_connection *connection,
                   const struct audit_request *event, struct audit_memo *memo);
must_check bool audit_commit(struct audit *audit);

struct audit_caller {
    const char *id;                /* NULL if that could not be told */
    const char *sandbox, *address; /* where it is: one of these */
    const char *service, *protocol;
    uint16_t port;
};

/* The same for a call to a service. A memo serves one caller. */
void audit_call(struct audit *audit, const struct audit_caller *caller,
                const struct audit_request *event, struct audit_memo *memo);

#define AUDIT_IDENTITY_RULE "identity"
void audit_unidentified(struct audit *audit, const struct audit_caller *caller, const char *reason);

/* Decisions by the rules on commands and tools. False if one that allows could not be stored. */
bool audit_command(struct audit *audit, const struct actor *actor, const char *program,
                   const struct strv *argv, enum audit_outcome outcome, const char *rule,
                   const char *reason);
bool audit_tool(struct audit *audit, const struct actor *actor, const char *tool,
                enum audit_outcome outcome, const char *rule, const char *reason);

/* An event of the node's: {kind, title, allowed} and perhaps {rule, actor, uid, operation}. The
 * kind is "finding", "change" or "approval". */
bool audit_note(struct audit *audit, const json_t *note);

/* The rule and reason of a refusal because recording was false. */
#define AUDIT_FAILURE_RULE "audit"
#define AUDIT_FAILURE_REASON "the audit log cannot be written"

/* [{subject, reason, rule, layer, revision, count, time, remedy, host, port}], bounded, in order of
 * first appearance. `remedy` is a flag or a policy line that would allow it, and absent if nothing
 * would. */
must_check json_t *audit_refusals(const struct audit *audit);
