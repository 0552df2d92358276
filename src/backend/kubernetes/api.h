/* Requests to one API server, for one namespace, all within one deadline. */
#pragma once

#include <curl/curl.h>

#include "backend/backend.h"
#include "backend/kubernetes/kubeconfig.h"

enum {
    STATUS_SWITCHING = 101,
    STATUS_OK = 200,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_CONFLICT = 409,
    STATUS_GONE = 410,
    STATUS_TOO_MANY = 429,
    STATUS_INTERNAL = 500,
    STATUS_GATEWAY_TIMEOUT = 504,

    /* What to ask of the server. A watch that it does not end by then has died unnoticed. */
    WATCH_SECONDS = 30,
};

struct api {
    struct kubeconfig config;
    int64_t deadline; /* in milliseconds of CLOCK_MONOTONIC */
    char *origin;     /* what a request's URL starts with */
    char *host;       /* the value of Host */
    char *prefix;     /* of every path, without a last slash */
    struct curl_slist *detour;
    CURL *curl;
    char complaint[CURL_ERROR_SIZE];
};

struct reply {
    long status; /* 0 if the server gave none */
    CURLcode failure;
    long retry_after; /* seconds, or 0 */
    json_t *body;
};

#define scoped_api scoped(api_close) struct api
#define scoped_reply scoped(reply_free) struct reply

/* `site` is as for kubeconfig_load. Close *ret in any case. */
must_check bool api_open(const struct conversation *talk, const json_t *site, int seconds,
                         struct api *ret, struct error *err);
void api_close(struct api *api);
void reply_free(struct reply *reply);

int api_time_left(const struct api *api); /* in milliseconds */

/* Sleeps, for longer the more `failures` there have been in a row. False, at once, if that would
 * pass the deadline. */
must_check bool api_back_off(const struct api *api, unsigned failures, long at_least_seconds);

struct request {
    const char *purpose; /* follows "cannot" */
    const char *method;  /* NULL for GET */
    const char *group;   /* such as apis/metrics.k8s.io/v1beta1; NULL for the core */
    const char *path;    /* beneath the namespace, with its query */
    const json_t *body;

    /* For a watch: hears each event, until it says false. A watch that is cut has succeeded. */
    bool (*hear)(void *owner, json_t *event);
    void *owner;

    /* For another kind of exchange than libcurl's own. `target` and `fields` are the request's. */
    void (*exchange)(struct api *api, const char *target, const struct curl_slist *fields,
                     struct reply *ret, void *owner);
};

/* A request must be safe to repeat: it is, after 429, 5xx or a broken connection. */
must_check bool api_call(struct api *api, const struct request *request, struct reply *ret,
                         struct error *err);

/* Gives what `digest` makes of each item of a collection, as of one moment. `request->path` has a
 * query. */
must_check json_t *api_list(struct api *api, const struct request *request,
                            json_t *(*digest)(const json_t *item), struct error *err);

/* Appends &NAME=VALUE. */
void api_add_parameter(struct buf *path, const char *name, const char *value);
