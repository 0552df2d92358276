/* Some images have links where sandboxes mount: /var/tmp to /tmp, or /home to /var/home. A mount
 * never follows one, so those that lead to nothing of the image's become directories. */
#pragma once

#include "base/error.h"

must_check bool mount_points_clear(int root, struct error *err);
