/* What the files of this folder share. Every text in an event is the workload's: it is taken only
 * if the log has it exactly, becomes a pattern only through lesson_literal, and is written out
 * quoted. */
#pragma once

#include "compiler/learn/learn.h"
#include "policy/layer.h"

enum {
    LESSONS_MAX = 4000, /* additions, and as many comments */
};

struct lessons {
    /* The sandbox in hand. */
    json_t *document;
    struct policy *policy;
    struct policy authored; /* only its `rules`, without the grants */
    json_t *answered;       /* "HOST:PORT" -> true, where a person has had their say */
    char *root;

    /* Each maps the text of a lesson to the lesson, so that none is there twice. */
    json_t *endpoints; /* {"program", "endpoint"}; an endpoint has at most one rule */
    json_t *paths;
    json_t *rules;
    json_t *entries; /* of inbound_policy; each allows at most one operation */
    json_t *left_out;
    bool overflowed;
};

/* An event's member, by keys that end with NULL. */
const json_t *event_member(const json_t *event, ...);
#define event_text(event, ...) json_string_value(event_member(event, __VA_ARGS__, NULL))

/* False for NULL, and for what the log may have escaped or cut short. */
bool lesson_is_exact(const char *text);

/* A glob that matches this text alone. */
must_check json_t *lesson_literal(const char *text);

/* With `./` or `~/` where one fits. */
must_check json_t *lesson_path(const struct lessons *lessons, const char *path);

/* Takes over `lesson` and `policy`, a whole file that says it. It is kept if that file is valid and
 * `section` is not locked, and is otherwise left out under the name `subject`. */
void lesson_keep(struct lessons *lessons, json_t *set, json_t *lesson, json_t *policy,
                 enum section section, const char *subject);

/* Names something in a comment. */
void lesson_leave_out(struct lessons *lessons, const char *subject, const char *why);
void lesson_leave_refused(struct lessons *lessons, const char *subject, const json_t *event);

#define LESSON_INEXACT "no rule can say exactly that"

/* outbound.c and inbound.c */
void learn_connection(struct lessons *lessons, const json_t *event);
void learn_request(struct lessons *lessons, const json_t *event);
void learn_call(struct lessons *lessons, const json_t *event);
