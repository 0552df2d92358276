#include "node/opa.h"

#include <fcntl.h>

#include "base/path.h"
#include "compiler/settings.h"
#include "node/daemon.h"

bool opa_connect(struct box *box)
{
    struct error unheard; /* the supervisor refuses the call, and says that OPA is out of reach */
    scoped_json json_t *settings = settings_load(&box->node->dirs, NULL, &unheard);
    const char *path = json_get_string(json_object_get(settings, "opa"), "socket");
    scoped_free char *parent = path ? path_parent(path) : NULL;
    scoped_fd int dir = parent ? open(parent, O_PATH | O_CLOEXEC) : -1;
    int fd = dir < 0 ? -1 : daemon_connect(dir, path_name(path));
    link_send(box->link, SUPERVISOR_OPA, NO_BODY, &fd, fd >= 0);
    return true;
}
