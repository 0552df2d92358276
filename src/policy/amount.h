/* Numbers and sizes, as people write them. */
#pragma once

#include <stdint.h>

#include "base/scope.h"

/* Moves past a number with up to three decimals and the spaces after it, and gives thousandths. Of
 * a number with more than twelve digits, some are left unread. */
must_check bool amount_read(const char **text, uint64_t *ret);

/* A whole number of bytes, or of Ki, Mi or Gi with or without the B; 0 for anything else. That
 * includes 4G and 512m, which Docker and Kubernetes read differently. */
uint64_t amount_of_bytes(const char *text);
