#include "node/api.h"

const struct api_route revision_routes[] = {
    { 0 },
};
