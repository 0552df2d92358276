/* Writing an event, for the audit_*.c files. It goes straight into one buffer: a launch is on the
 * start path, and a document library would cost more than all the rest of a decision. */
#pragma once

#include "proxy/audit.h"
#include "proxy/audit_log.h"
#include "proxy/tally.h"

enum {
    EVENT_MAX_TEXT = 1024,
};

struct audit {
    struct audit_log log;
    const struct policy *policy;
    unsigned revision;
    struct buf source; /* the members that every event has */
    size_t lasting;    /* how much of that no revision changes */
    struct buf event;
    struct tally tally;
};

enum event_class {
    CLASS_FILE = 1001,
    CLASS_PROCESS = 1007,
    CLASS_FINDING = 2004,
    CLASS_AUTHENTICATION = 3002,
    CLASS_NETWORK = 4001,
    CLASS_HTTP = 4002,
    CLASS_CONFIG = 5019,
    CLASS_API = 6003,
};

struct activity {
    enum event_class class;
    unsigned id;
    const char *name;
};

/* Starts `event` afresh, and leaves its object open. `reason` may be NULL. */
struct buf *event_begin(struct audit *audit, const struct activity *activity,
                        enum audit_outcome outcome, const char *rule, const char *reason);

/* The same, for a rule whose name does not tell its layer. */
struct buf *event_begin_refusal(struct audit *audit, const struct activity *activity,
                                const struct tally_entry *entry);

/* `before`, then a JSON string that is harmless on a terminal even once it is decoded. */
void event_put_bounded(struct buf *out, const char *before, struct cursor text, size_t most);
void event_put_text(struct buf *out, const char *before, const char *text);
void event_put_number(struct buf *out, const char *before, uint64_t value);
void event_put_file(struct buf *out, const char *path);

/* The pid comes last, and what precedes it is returned as the key of a refusal: a shell loop is a
 * flood too. `actor` may be NULL. */
size_t event_put_actor(struct buf *out, const struct actor *actor);

/* Ends `event` as a refusal, stores it and counts it for the summary. */
void event_refused(struct audit *audit, const struct actor *actor, struct tally_entry *entry);

/* Either stores `event` as allowed, which may fail, or does the above. */
bool event_finish(struct audit *audit, enum audit_outcome outcome, const struct actor *actor,
                  struct tally_entry *entry);

/* An allowed request's event starts like its connection's last. Unless memo_fits, write that start
 * in `event` and call memo_keep. memo_replay adds it to the batch, and gives the batch. */
bool memo_fits(const struct audit *audit, const struct audit_memo *memo,
               const struct audit_request *request, unsigned activity);
void memo_keep(const struct audit *audit, struct audit_memo *memo,
               const struct audit_request *request, unsigned activity);
struct buf *memo_replay(struct audit *audit, const struct audit_memo *memo);
