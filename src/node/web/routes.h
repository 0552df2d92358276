/* The routes by which the node is watched, and reached from loopback. */
#pragma once

#include "node/api.h"

extern const struct api_route web_routes[];
