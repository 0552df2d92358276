/* Finds, in a call's arguments, the values that conditions speak of. */
#pragma once

#include "policy/inbound/inbound.h"

/* `arguments` is JSON that has been scanned, or empty if there are none that can be read. */
conditions_judge arguments_apply;
