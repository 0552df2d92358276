/* What the files that read and merge a draft share. */
#pragma once

#include "policy/inbound/draft.h"
#include "policy/request.h"

/* Keeps a place in an object's "at", for an error that only the merged layers show. */
void draft_set_origin(json_t *object, const struct origin *at);
struct origin draft_origin(const json_t *object);

/* Sets the member `key` of the object `target` to a2a, mcp or tcp. */
schema_reader draft_read_protocol;

/* PROTOCOL_TCP unless the object's "protocol" is a2a or mcp. */
enum protocol draft_protocol(const json_t *object);

/* ADDRESS:PORT, or [ADDRESS]:PORT for IPv6. */
must_check bool service_parse_listen(const char *text, struct in6_addr *ret, uint16_t *ret_port);

/* Fills `section` with one service for each port. `named` has a bit for each entry's protocol. */
must_check bool services_settle(const json_t *services, unsigned named, json_t *section,
                                struct error *err);
