/* Cordon's own words. Reports go to standard output, and all else to standard error. Whatever came
 * from a workload or a file is escaped here, or by the caller of report_text. */
#pragma once

#include "base/json.h"
#include "base/tty/look.h"

enum {
    EXIT_FINDING = 1,
    EXIT_CORDON = 125, /* Cordon failed or refused */
};

/* Prints the error in the form that was asked for, and gives EXIT_CORDON. */
int report_error(const struct error *err, bool json);
void report_notice(const char *text);
void report_notices(const json_t *notices);

/* The closing summary, from STREAM_EXIT. `sandbox` may be NULL. */
void report_refusals(const json_t *refusals, const char *sandbox);
void report_drop_refusals_before(json_t *refusals, int64_t time);

/* These end the program if standard output cannot be written. */
void report_text(struct cursor text);
void report_json(const json_t *value); /* on one line */
void report_json_indented(const json_t *value);
void report_json_lines(struct cursor text); /* whole lines that are JSON already */

/* Appends a member for people to read: a string bare, anything else as JSON, "-" for none. */
void report_add_value(struct buf *out, const json_t *value);
void report_add_list(struct buf *out, const json_t *values); /* with commas */

/* The colour of a state or a verdict, by its first word. */
enum tone report_tone(const char *state);

/* Appends a state, in its colour, and spaces up to `width` columns. */
void report_add_state(const struct look *look, struct buf *out, const char *state, size_t width);
