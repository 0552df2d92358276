/* What a driver says of itself, which is checked before anything is made of it. */
#pragma once

#include "driver/driver.h"

/* Gives {advert, enforces: {FEATURE: true}, protections, spelling?, unavailable?}. The advert is
 * that of compiler/placement.h, `spelling` its baseline as said, and `unavailable` an error. */
must_check json_t *capabilities_read(const char *driver, const json_t *said, struct error *err);

/* A JSON-RPC error object, as an error of ours. */
void capabilities_read_error(const char *driver, const json_t *said, struct error *ret);

/* Refuses a driver whose runtime is missing, or that no longer says `advert`. */
must_check bool capabilities_check_same(const char *driver, const json_t *capabilities,
                                        const json_t *advert, struct error *err);

/* Refuses a policy that needs what the driver cannot provide. */
must_check bool capabilities_check_enough(const json_t *capabilities, const struct policy *policy,
                                          bool needs_sockets, struct error *err);
