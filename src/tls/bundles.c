/* Apart from roots.c, for a program that has no use for the rest of OpenSSL. */
#include "tls/roots.h"

const char *const roots_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Arch, Alpine */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
    "/etc/ssl/ca-bundle.pem",                            /* SUSE */
    "/etc/ssl/cert.pem",
    NULL,
};
