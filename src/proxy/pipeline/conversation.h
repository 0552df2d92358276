/* The pipeline and its conversations, from the inside. */
#pragma once

#include "proxy/pipeline/codecs.h"
#include "proxy/pipeline/pipeline.h"
#include "proxy/pipeline/upstreams.h"

struct pipeline {
    struct turn turn;
    struct audit *audit;
    const struct keyring *keyring;
    LIST_HEAD(, conversation) conversations;
    struct exchange_queue recording; /* allowed in this turn, and not yet in the log */
    struct task commit;
    size_t exchange_count, held;
    struct exchange_queue spares; /* freed ones, with their buffers, for the next second or so */
    size_t spare_count;
    struct alarm spares_due;
};

struct conversation {
    struct conversation_config config;
    struct pipeline *pipeline;
    struct transport *transport;
    struct client *client; /* NULL until its protocol is known */
    bool greeted;          /* its first byte has come */
    bool misnamed;         /* its SNI is for another host */
    LIST_HEAD(, exchange) exchanges;
    struct upstreams upstreams;
    LIST_ENTRY(conversation) link;
};

/* Counts bytes towards PIPELINE_MAX_HELD, if they fit. */
must_check bool pipeline_charge(struct pipeline *pipeline, size_t bytes);
void pipeline_discharge(struct pipeline *pipeline, size_t bytes);

/* The client's transport has closed. */
void conversation_closed(struct conversation *conversation);

/* Sets request_timeout. */
void request_too_slow(struct error *err, const char *part, unsigned seconds);
