/* Where Cordon keeps its files: beneath CORDON_HOME, or else in the XDG base directories. */
#pragma once

#include <sys/un.h>

#include "base/error.h"
#include "base/strv.h"

#define NODE_SOCKET "node.sock"  /* in `run` */
#define NODE_LOG "node.log"      /* in `state` */
#define STATE_LOGINS "logins"    /* in `state`; it holds AGENT/ACCOUNT */
#define STATE_HOMES "projects"   /* in `state`; it holds PROJECT-HASH/AGENT */
#define STATE_DRIVERS "drivers"  /* in `state`; it holds NAME */
#define STATE_TRIAL "trial.json" /* in the escape suite's `state`: the driver that it tries */
#define LOGIN_DEFAULT "default"  /* the account */
#define HOME_VARIANT "+"         /* after AGENT, before the restrictions of that home's sandboxes */

struct dirs {
    char *config, *state, *run; /* clean absolute paths, which need not exist */
};

must_check bool dirs_find(struct dirs *ret, struct error *err);
void dirs_free(struct dirs *dirs);

bool dirs_login_name_is_valid(const char *name); /* of an agent or an account */

/* Adds the paths of the homes that the agent of `home` has for the same project. */
void dirs_list_homes(const char *home, struct strv *ret);

/* The address of the socket `name` in the open directory `dir`, however long that one's path is. */
struct sockaddr_un dirs_socket_address(int dir, const char *name);
