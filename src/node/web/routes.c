#include "node/web/routes.h"

const struct api_route web_routes[] = {
    { 0 },
};
