#include "node/web/routes.h"

#include "node/web/doctor.h"
#include "node/web/events.h"
#include "node/web/loopback.h"
#include "node/web/metrics.h"
#include "node/web/openapi.h"
#include "node/web/search.h"
#include "node/web/session.h"
#include "node/web/tally.h"

const struct api_route web_routes[] = {
    { "GET", "/v1/events", NO_SANDBOX, events_follow },
    { "GET", "/v1/audit", NO_SANDBOX, search_audit },
    { "GET", "/v1/calls", NO_SANDBOX, tally_calls },
    { "GET", "/v1/doctor", NO_SANDBOX, doctor_get },
    { "GET", "/v1/openapi.json", NO_SANDBOX, openapi_get },
    { "GET", "/metrics", NO_SANDBOX, metrics_get },
    { "POST", "/v1/listener", NO_SANDBOX, loopback_keep },
    { "DELETE", "/v1/listener", NO_SANDBOX, loopback_drop },
    { "POST", "/v1/console", NO_SANDBOX, console_invite },
    { 0 },
};
