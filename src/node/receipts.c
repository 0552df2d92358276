#include "node/api.h"

const struct api_route receipt_routes[] = {
    { 0 },
};
