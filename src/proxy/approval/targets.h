/* The hosts and files that a tool call is aimed at, and what the sandbox would say of them. Where
 * that cannot be foretold there is no objection: the sandbox judges what really happens. */
#pragma once

#include "proxy/destination.h"

/* False unless it is an http or https URL that plainly leads out of the sandbox. */
must_check bool target_of_url(const char *url, struct destination *ret);

/* It has a rule only if `argv` is curl or wget with the URL of a host that a `deny` rule names. Any
 * other refusal may depend on the program, and a URL among the words need not be fetched. */
struct network_verdict target_denied_in_words(const struct policy *policy, const json_t *argv,
                                              struct destination *ret);

/* The file rule that keeps a real path unwritten: "deny", "protect", "read_only" or NULL. */
const char *target_write_rule(const struct file_policy *files, const char *path);
