/* The places where programs look for their roots without being told. */
#pragma once

#include "policy/policy.h"

/* Appends a pair for each that this host has: its real path, and what in TRUST_DIR covers it. */
void stores_find(const struct file_policy *files, const char *image, struct strv *paths,
                 struct strv *covers);

/* Without any, a sandbox's bundle would leave programs that bring their own with no public root. */
bool stores_host_has_roots(void);
