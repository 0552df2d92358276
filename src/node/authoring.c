#include "node/api.h"

const struct api_route authoring_routes[] = {
    { 0 },
};
