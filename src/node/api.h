/* The routes of docs/openapi.yaml. */
#pragma once

#include "node/client.h"

/* If it is true, the client has been answered or will be. If not, it is still the caller's. */
must_check bool api_serve(struct client *client, const char *method, const char *target,
                          const json_t *request, struct error *err);

/* A `*` is one segment. */
bool api_path_matches(const char *pattern, const char *path);

struct call {
    struct client *client;
    struct node *node;
    const json_t *request;
    const char *query;
    const char *method, *target; /* as api_serve had them, which with copies can serve it again */
    json_t *record;              /* of the sandbox in the path */
    struct box *box;             /* the same, if it runs */
    const char *name; /* that sandbox's, or what stands for the `*` in the route's path */
};

/* Takes over `body`, and is true. */
bool call_reply(const struct call *call, json_t *body);

/* Whether the query turns this switch on: by the word alone, or with no value, `true` or `1`. */
bool call_says(const struct call *call, const char *word);

/* Sets `record` and `box` by `name`. The record is the caller's to release, also on failure. */
must_check bool call_find_sandbox(struct call *call, bool running, struct error *err);

enum subject {
    NO_SANDBOX,
    ANY_SANDBOX, /* the path is what follows /v1/sandboxes/NAME */
    RUNNING_SANDBOX,
};

struct api_route {
    const char *method, *path;
    enum subject subject;
    bool (*serve)(const struct call *call, struct error *err);
};

/* Each subject has a table, which ends with an empty row. A route is a person's alone unless api.c
 * opens it to a role. */
extern const struct api_route sandbox_routes[], listing_routes[], revision_routes[],
    authoring_routes[], receipt_routes[], identity_routes[], approval_routes[], token_routes[],
    review_routes[], setup_routes[], driver_routes[];
