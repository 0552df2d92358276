/* How cordon-image answers its caller, and its confined children answer it: one JSON object, which
 * is {"error"} on failure. */
#pragma once

#include "base/json.h"

enum {
    IMAGE_ANSWER_FD = 3,
};

/* Writes `result`, or `err` if that is NULL. Gives the status to exit with. */
must_check int image_answer(const json_t *result, const struct error *err);

/* Reads to the end. */
must_check json_t *image_await_answer(int fd, struct error *err);
