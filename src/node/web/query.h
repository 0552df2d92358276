/* The parameters of a request's target. */
#pragma once

#include "node/api.h"

/* Fails unless each is among `known`, which commas separate: a filter with a slip in its name must
 * not pass for none. */
must_check bool query_check(const struct call *call, const char *known, struct error *err);

/* Decoded; NULL if it is absent. */
must_check char *query_get(const struct call *call, const char *name);

/* Whether `list` is NULL, or has `word` in any case between its commas. */
bool query_admits(const char *list, const char *word);

/* Reads up to `most` numbers with dashes between them. Gives their count, or 0 for other text. */
size_t query_numbers(const char *text, json_int_t *ret, size_t most);

/* Sets bad_request, and is false. */
bool query_refuse(struct error *err, const char *name, const char *hint);
