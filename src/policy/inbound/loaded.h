/* `inbound_policy` as inbound.c loads it and admission.c reads it. Strings are the document's. */
#pragma once

#include "policy/inbound/inbound.h"
#include "policy/inbound/index.h"
#include "policy/inbound/operations.h"

/* One item of an `allow` or a `deny`. */
struct permit {
    struct operation_pattern operation;
    struct conditions conditions;
    const char *rule;
    const json_t *written;
};

/* All the entries that one file has for one caller pattern and protocol. */
struct audience {
    const char *caller, *layer, *rule;
    struct cursor ending; /* what follows the caller's last wildcard */
    size_t specificity;
    size_t part;
    enum protocol protocol;
    /* Of a file that cannot grant: it follows a lock, or is untrusted and another layer has an
     * `inbound_policy`. With no such layer, an untrusted file's entries narrow and hold in full. */
    bool only_denies;
    struct index allow, deny; /* of permits */
};

struct inbound_policy {
    json_t *section, *entries; /* held */
    json_t *layers;            /* by rule; its keys are the rules' names */
    struct service *services;
    size_t service_count, part_count;
    struct index audiences;
};
