#include "base/variables.h"

#include <string.h>

/* clang-format off */
const char *const terminal_variables[] = { "TERM", "COLORTERM", "TERM_PROGRAM", NULL };

const char *const process_variables[] = { "NO_COLOR", "PATH", "LANG", "LANGUAGE", "TZ", "LC_*", NULL };

const char *const host_variables[] = {
    "https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY",
    "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY",
    "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO", "AWS_CA_BUNDLE", "PIP_CERT",
    "PATH", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "PYENV_ROOT", "PYENV_VERSION",
    "NVM_DIR", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "GOROOT",
    "JAVA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX", "SSH_AUTH_SOCK",
    NULL,
};

const char *const registry_variables[] = {
    "npm_config_registry", "npm_config_userconfig", "npm_config_globalconfig",
    "NPM_CONFIG_REGISTRY", "NPM_CONFIG_USERCONFIG", "NPM_CONFIG_GLOBALCONFIG",
    "pnpm_config_registry", "PNPM_CONFIG_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "YARN_REGISTRY",
    "BUN_CONFIG_REGISTRY",
    "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_CONFIG_FILE", "PDM_PYPI_URL", "PDM_CONFIG_FILE",
    "UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_CONFIG_FILE",
    "GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOENV",
    NULL,
};
/* clang-format on */

bool variable_looks_like_name(const char *word)
{
    return strchr(word, '_') && !word[strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")];
}
