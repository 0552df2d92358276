/* What a service sees of its caller, and a caller of where the service really listens. No I/O. */
#pragma once

#include "base/buf.h"
#include "http/head.h"

/* Removes every field in which a server looks for who calls, or from where. */
void forward_strip(struct http_head *head);

/* The same, and then names `caller`, and `authority` as the Host: servers on loopback take no
 * other. It borrows both. False if the head is full. */
must_check bool forward_request(struct http_head *head, struct cursor caller,
                                struct cursor authority);

/* A redirect to `authority` becomes one to `origin`, in `storage`. */
void forward_response(struct http_head *head, struct cursor authority, struct cursor origin,
                      struct buf *storage);
