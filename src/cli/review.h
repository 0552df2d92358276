/* What other commands say of the review profile. */
#pragma once

/* Says whether a sandbox that has just ended leaves changes to review. */
void review_announce(const char *name);
