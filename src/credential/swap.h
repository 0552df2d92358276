/* Puts secrets in place of the placeholders in a request. */
#pragma once

#include "credential/secrets.h"
#include "http/head.h"

/* What surrounds a placeholder, which says how its secret is escaped. */
enum syntax {
    SYNTAX_TEXT, /* as it is, but escaped between double quotes */
    SYNTAX_JSON,
    SYNTAX_XML,
    SYNTAX_FORM,
    SYNTAX_TARGET,
    SYNTAX_COOKIE,
    SYNTAX_BASIC, /* user:password */
    SYNTAX_NONE,  /* no secret belongs here */
};

/* Leaves the empty `out` empty if `text` has no placeholder. With no keyring, any is refused. */
must_check bool swap_text(struct keyring_access *access, struct cursor text, enum syntax syntax,
                          struct buf *out, struct error *err);

/* What changes becomes a view of a string added to `storage`. */
must_check bool swap_head(struct keyring_access *access, struct http_head *head,
                          struct strv *storage, struct error *err);

/* SYNTAX_NONE for a body that is not text. */
enum syntax swap_body_syntax(const struct http_head *head);
