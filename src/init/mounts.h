/* The sandbox's root: an empty tmpfs, and the driver's steps upon it.
 *
 * Leaving the host's mounts behind is slow, so init does that before there is a policy. An ordinary
 * user can only copy mounts from a namespace that it is in and owns, so init keeps a second one
 * with the host's view, and steps across to fetch each grant. The seal takes away the right to. */
#pragma once

#include "init/init.h"
#include "sandbox/view.h"

must_check bool mounts_begin(struct init *init, struct error *err);

/* `given` is the step's mount if the driver made it, else -1. */
must_check bool mounts_apply(struct init *init, const struct step *step, int given,
                             struct error *err);

/* Puts the files of INIT_TRUST into STEP_TRUST's directory. A reader gets the old or the new. */
must_check bool mounts_fill_trust(struct init *init, struct cursor body, struct error *err);

/* Makes the root read-only and gives up the capabilities that built it. */
must_check bool mounts_seal(struct init *init, struct error *err);

/* A new mount that is attached nowhere, and putting one on `place`. Both fail with errno. `options`
 * are KEY=VALUE, with commas between. */
must_check int mounts_new_file_system(const char *type, const char *options, unsigned attr);
must_check bool mounts_attach(int tree, int place);
