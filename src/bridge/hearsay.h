/* What an outpost may say in init's name. A supervisor holds secrets, and is shown nothing that a
 * real init could not have sent. No I/O. */
#pragma once

#include "bridge/packet.h"
#include "sandbox/spawn.h"

/* Whether a packet of PACKET_INIT or above has the form of its type, to the last byte. */
bool hearsay_is_well_formed(const struct packet *packet);

/* The set of enum spawn_end that get a channel, when a process with these settings has started. */
uint32_t hearsay_ends_of(const struct spawn_settings *settings);
