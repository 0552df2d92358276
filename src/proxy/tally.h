/* A run's refusals, counted for its closing summary. */
#pragma once

#include "base/json.h"

enum {
    TALLY_MAX_ENTRIES = 64, /* the stalest kinds beyond that are counted together */
};

struct tally_entry {
    const char *subject, *reason, *rule;
    const char *remedy; /* may be NULL */
    const char *host;   /* of a connection out, with its port; else NULL */
    uint16_t port;
    const char *layer;
    unsigned revision;
};

/* Zero-initialized is empty. */
struct tally {
    struct tally_row *rows;
    size_t count;
    uint64_t others;
    unsigned others_revision;
};

void tally_add(struct tally *tally, const struct tally_entry *entry);
must_check json_t *tally_to_json(const struct tally *tally);
void tally_free(struct tally *tally);
