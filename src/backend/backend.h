/* The driver's side of a conversation (docs/driver-contract.md), for the built-in drivers. It keeps
 * the books: a place has a directory from before it is made until nothing is left of it, and `list`
 * and `network_policy` are answered from there. */
#pragma once

#include "base/json.h"

/* What `capabilities` was given, and the call under way. */
struct conversation {
    const char *directory, *programs;
    const json_t *options, *credential;
    const json_t *call;
    void *own;          /* the driver's, to carry something from `create` to `stream` */
    bool out_of_memory; /* for `destroy` to set, if that is what had ended the place */
};

struct backend_place {
    const char *id; /* safe as a file's name, and as an argument */
    char *dir;      /* the driver may keep files of its own there */
};

struct backend {
    json_t *(*capabilities)(struct conversation *talk, struct error *err);

    /* Gives `details`. After a failure the place is still listed, until it is destroyed. */
    json_t *(*create)(struct conversation *talk, const struct backend_place *place,
                      const json_t *params, struct error *err);

    /* Returns only if it fails, which it may do until it has called backend_begin_stream. That ends
     * the conversation, so it need not undo what it has done to this process. */
    void (*stream)(struct conversation *talk, const struct backend_place *place, struct error *err);

    /* NULL if there is nothing to measure. */
    json_t *(*usage)(struct conversation *talk, const struct backend_place *place);

    /* Also of a place that is half made. Its directory is removed afterwards. */
    bool (*destroy)(struct conversation *talk, const struct backend_place *place,
                    struct error *err);

    /* Optional, for a backend whose places can end or be found behind our back. Amends `rows`,
     * {ID: row of `list`}, and adds those that are not in the books. `destroy` is then called for
     * such a place too, which has no directory. */
    bool (*survey)(struct conversation *talk, json_t *rows, struct error *err);
};

/* Answers calls until the input ends. Gives the exit status. */
int backend_serve(const struct backend *backend);

/* Answers `stream`. From then on, standard input and output are the stream. */
void backend_begin_stream(const struct conversation *talk);

/* A named JSON object that later conversations can read; NULL if there is none. What `create` gave
 * is noted as "details". */
must_check bool backend_note(const struct backend_place *place, const char *name,
                             const json_t *value, struct error *err);
must_check json_t *backend_recall(const struct backend_place *place, const char *name);
must_check json_t *backend_recall_by_id(const struct conversation *talk, const char *id,
                                        const char *name);
