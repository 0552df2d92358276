/* What is wrong with a record. */
#pragma once

#include "base/json.h"

enum {
    MAX_FINDINGS = 50, /* that are listed */
};

struct findings {
    json_t *list; /* of {code, message} */
    json_int_t count;
};

printf_like(3) void findings_add(struct findings *findings, const char *code, const char *format,
                                 ...);
