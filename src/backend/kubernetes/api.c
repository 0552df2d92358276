#include "backend/kubernetes/api.h"

#include <poll.h>
#include <sys/param.h>

#include "backend/kubernetes/object.h"
#include "backend/kubernetes/plugin.h"
#include "backend/kubernetes/random.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "credential/encode.h"
#include "http/head.h"

#define PAGE_ITEMS "250"

enum {
    BODY_MAX = 64 << 20, /* of a page, or of one event */
    CONNECT_MS = 10000,
    FIRST_PAUSE_MS = 100,
    MAX_DOUBLINGS = 5,
    MAX_RETRIES = 4,
    MAX_RETRIES_WHEN_ASKED = 10, /* by Retry-After or 429, as client-go has it */
    MAX_LISTINGS = 3,
};

/* Connections */

static char *url_part(CURLU *url, CURLUPart which)
{
    char *part = NULL;
    curl_url_get(url, which, &part, CURLU_DEFAULT_PORT);
    char *copy = xstrdup(part ?: "");
    curl_free(part);
    return copy;
}

/* libcurl checks a certificate against the URL's host. So with tls-server-name the URL has that
 * name, and a detour leads to the server. */
static bool locate(struct api *api, struct error *err)
{
    const struct kubeconfig *config = &api->config;
    CURLU *url = curl_url();
    bool valid = curl_url_set(url, CURLUPART_URL, config->server, 0) == CURLUE_OK;
    scoped_free char *host = url_part(url, CURLUPART_HOST), *port = url_part(url, CURLUPART_PORT);
    api->prefix = url_part(url, CURLUPART_PATH);
    curl_url_cleanup(url);
    if (!valid) {
        error_set(err, "driver_unavailable", "the cluster's `server` is not a URL");
        return fail_hint(err, "mend it in the kubeconfig");
    }
    if (text_ends_with(api->prefix, "/"))
        api->prefix[strlen(api->prefix) - 1] = '\0';
    api->host = strcmp(port, "443") == 0 ? xstrdup(host) : xasprintf("%s:%s", host, port);
    api->origin = xasprintf("https://%s:%s", config->server_name ?: host, port);
    scoped_free char *detour = xasprintf("::%s:%s", host, port);
    api->detour = config->server_name ? curl_slist_append(NULL, detour) : NULL;
    return true;
}

static void set_pem(CURL *curl, CURLoption option, const struct buf *pem)
{
    struct curl_blob blob = { pem->data, pem->len, CURL_BLOB_COPY };
    if (pem->len > 0)
        curl_easy_setopt(curl, option, &blob);
}

static void set_proxy(CURL *curl, const char *url)
{
    /* To Go, socks5 leaves names to the proxy. */
    const char *socks = text_after(url, "socks5:");
    scoped_free char *proxy = socks ? xasprintf("socks5h:%s", socks) : xstrdup(url);
    curl_easy_setopt(curl, CURLOPT_PROXY, proxy);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
}

/* Leaves the handle as new, but for the connections that it keeps. */
static void prepare(struct api *api, const char *target)
{
    const struct kubeconfig *config = &api->config;
    CURL *curl = api->curl;
    scoped_free char *url = xasprintf("%s%s", api->origin, target);
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_CONNECT_TO, api->detour);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, api->complaint);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)MAX(api_time_left(api), 1));
    set_pem(curl, CURLOPT_SSLCERT_BLOB, &config->credential.certificate);
    set_pem(curl, CURLOPT_SSLKEY_BLOB, &config->credential.key);
    set_pem(curl, CURLOPT_CAINFO_BLOB, &config->authority);
    if (config->authority.len > 0) /* or the system's roots would count as well */
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    if (config->proxy)
        set_proxy(curl, config->proxy);
}

bool api_open(const struct conversation *talk, const json_t *site, int seconds, struct api *ret,
              struct error *err)
{
    *ret = (struct api){ .deadline = clock_ms(CLOCK_MONOTONIC) + (int64_t)seconds * 1000 };
    if (!kubeconfig_load(site, talk->credential, &ret->config, err) || !locate(ret, err))
        return false;
    if (ret->config.plugin.argv.len && !plugin_run(&ret->config, api_time_left(ret), err))
        return false;
    ret->curl = curl_easy_init();
    return ret->curl || fail(err, "driver_failed", "cannot start libcurl");
}

void api_close(struct api *api)
{
    curl_easy_cleanup(api->curl);
    curl_slist_free_all(api->detour);
    kubeconfig_free(&api->config);
    free(api->origin);
    free(api->host);
    free(api->prefix);
    *api = (struct api){ 0 };
}

int api_time_left(const struct api *api)
{
    int64_t left = api->deadline - clock_ms(CLOCK_MONOTONIC);
    return (int)MAX(left, 0);
}

/* With jitter, since a fleet's requests are often refused together. */
bool api_back_off(const struct api *api, unsigned failures, long at_least_seconds)
{
    uint16_t jitter;
    random_fill(&jitter, sizeof jitter);
    int64_t step = FIRST_PAUSE_MS << MIN(failures, MAX_DOUBLINGS);
    int64_t asked = MIN(MAX(at_least_seconds, 0), INT32_MAX) * 1000;
    int64_t pause = MAX(step, asked) + jitter % step;
    return pause < api_time_left(api) && poll(NULL, 0, (int)pause) == 0;
}

/* One exchange */

struct intake {
    CURL *curl;
    const struct request *request;
    struct buf text;
};

static bool is_watching(const struct intake *intake)
{
    long status = 0;
    curl_easy_getinfo(intake->curl, CURLINFO_RESPONSE_CODE, &status);
    return intake->request->hear && status == STATUS_OK;
}

/* The server writes one event to a line. */
static bool deliver_events(struct intake *intake)
{
    struct cursor rest = view_of_buf(&intake->text), line;
    while (cursor_until(&rest, '\n', &line)) {
        struct error unheard;
        scoped_json json_t *event = json_parse(line, &unheard);
        if (!event || !intake->request->hear(intake->request->owner, event))
            return false;
    }
    buf_consume(&intake->text, intake->text.len - rest.len);
    return true;
}

static size_t on_data(char *data, size_t one, size_t len, void *owner)
{
    struct intake *intake = owner;
    if (intake->text.len + len > BODY_MAX)
        return 0;
    buf_add(&intake->text, data, len);
    return is_watching(intake) && memchr(data, '\n', len) && !deliver_events(intake) ? 0 : len;
}

static void transfer(struct api *api, const struct request *request, struct curl_slist *fields,
                     struct reply *reply)
{
    CURL *curl = api->curl;
    struct intake intake = { curl, request };
    scoped_buf struct buf body = { 0 };
    if (request->body) {
        json_write(&body, request->body);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data);
    }
    long watch_ms = WATCH_SECONDS * 1000L + CONNECT_MS;
    if (request->hear && api_time_left(api) > watch_ms)
        curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, watch_ms);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, fields);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, request->hear ? NULL : "gzip");
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &intake);
    reply->failure = curl_easy_perform(curl);
    if (is_watching(&intake)) {
        *reply = (struct reply){ STATUS_OK, .body = json_object() };
    } else if (reply->failure == CURLE_OK) {
        struct error unheard;
        curl_off_t seconds = 0;
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
        curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
        reply->retry_after = (long)seconds;
        reply->body = json_parse(view_of_buf(&intake.text), &unheard);
    }
    buf_free(&intake.text);
}

static bool attempt(struct api *api, const struct request *request, struct reply *reply,
                    struct error *err)
{
    static const char user_agent[] = "User-Agent: cordon/" CORDON_VERSION;
    struct cursor token = cursor_trimmed(view_of_buf(&api->config.credential.token));
    if (!http_is_field_text(token)) {
        error_set(err, "driver_unavailable", "the token has a control character in it");
        return fail_hint(err, "put the token alone on one line");
    }
    scoped_buf struct buf bearer = { .secret = true };
    buf_printf(&bearer, "Authorization: Bearer %.*s", (int)token.len, token.data);
    scoped_free char *host = xasprintf("Host: %s", api->host);
    const char *lines[] = { host, user_agent, "Accept: application/json",
                            request->body ? "Content-Type: application/json" : NULL,
                            token.len ? bearer.data : NULL };
    struct curl_slist *fields = NULL;
    for (size_t i = 0; i < ARRAY_LEN(lines); i++)
        if (lines[i] && !(fields = curl_slist_append(fields, lines[i])))
            abort(); /* out of memory, as in base/alloc.h */

    scoped_free char *target =
        xasprintf("%s/%s/namespaces/%s/%s", api->prefix, request->group ?: "api/v1",
                  api->config.namespace, request->path);
    reply_free(reply);
    api->complaint[0] = '\0';
    prepare(api, target);
    if (request->exchange)
        request->exchange(api, target, fields, reply, request->owner);
    else
        transfer(api, request, fields, reply);
    curl_slist_free_all(fields);
    return true;
}

void reply_free(struct reply *reply)
{
    json_decref(reply->body);
    *reply = (struct reply){ 0 };
}

/* Failures */

static unsigned retries_for(const struct reply *reply)
{
    static const CURLcode passing[] = {
        CURLE_COULDNT_CONNECT,   CURLE_OPERATION_TIMEDOUT,   CURLE_SEND_ERROR,
        CURLE_RECV_ERROR,        CURLE_GOT_NOTHING,          CURLE_PARTIAL_FILE,
        CURLE_SSL_CONNECT_ERROR, CURLE_COULDNT_RESOLVE_HOST,
    };
    if (reply->status == STATUS_TOO_MANY ||
        (reply->status >= STATUS_INTERNAL && reply->retry_after > 0))
        return MAX_RETRIES_WHEN_ASKED;
    for (size_t i = 0; i < ARRAY_LEN(passing); i++)
        if (reply->failure == passing[i])
            return MAX_RETRIES;
    return reply->status >= STATUS_INTERNAL && reply->status <= STATUS_GATEWAY_TIMEOUT ? MAX_RETRIES
                                                                                       : 0;
}

static const char *hint_for(const struct reply *reply)
{
    if (reply->status == STATUS_UNAUTHORIZED)
        return "renew the credential that the kubeconfig or the driver's provider has";
    if (reply->status == STATUS_FORBIDDEN)
        return "give the driver's account the Role in docs/kubernetes.md";
    if (reply->status == STATUS_TOO_MANY)
        return "the API server is shedding load: try again later";
    return "check that `kubectl get pods` works with the same context and namespace";
}

static bool explain(const struct api *api, const struct request *request, const struct reply *reply,
                    struct error *err)
{
    if (reply->status == 0) {
        error_set(err, "driver_unavailable", "cannot %s at %s: %s", request->purpose, api->host,
                  api->complaint[0] ? api->complaint : curl_easy_strerror(reply->failure));
    } else {
        scoped_free char *said =
            text_escaped(json_get_string(reply->body, "message") ?: "no message from Kubernetes");
        error_set(err, "driver_unavailable", "cannot %s: %s (HTTP %ld)", request->purpose, said,
                  reply->status);
    }
    return fail_hint(err, "%s", hint_for(reply));
}

bool api_call(struct api *api, const struct request *request, struct reply *ret, struct error *err)
{
    bool can_renew = api->config.plugin.argv.len > 0;
    for (unsigned failures = 0; attempt(api, request, ret, err); failures++) {
        if (request->exchange ? ret->status == STATUS_SWITCHING
                              : ret->status / 100 == 2 && json_is_object(ret->body))
            return true;
        if (ret->status == STATUS_UNAUTHORIZED && can_renew) {
            can_renew = false;
            if (!plugin_run(&api->config, api_time_left(api), err))
                return false;
        } else if (failures >= retries_for(ret) || !api_back_off(api, failures, ret->retry_after)) {
            return explain(api, request, ret, err);
        }
    }
    return false;
}

/* Collections */

void api_add_parameter(struct buf *path, const char *name, const char *value)
{
    buf_printf(path, "&%s=", name);
    encode_percent(path, cursor_of(value), "");
}

/* Replaces the page before in *reply. */
static bool next_page(struct api *api, struct request request, struct reply *reply,
                      struct error *err)
{
    scoped_buf struct buf path = { 0 };
    buf_printf(&path, "%s&limit=" PAGE_ITEMS, request.path);
    const char *token = dig_text(reply->body, "metadata", "continue");
    if (*token)
        api_add_parameter(&path, "continue", token);
    request.path = path.data;
    if (!api_call(api, &request, reply, err))
        return false;
    /* To take anything else for an empty list would be to say that every pod has gone. */
    return text_ends_with(dig_text(reply->body, "kind"), "List") ||
           fail(err, "driver_unavailable", "cannot %s: the answer is no list", request.purpose);
}

json_t *api_list(struct api *api, const struct request *request,
                 json_t *(*digest)(const json_t *item), struct error *err)
{
    for (unsigned listings = 0; listings < MAX_LISTINGS; listings++) {
        scoped_json json_t *all = json_array();
        scoped_reply reply = { 0 };
        while (next_page(api, *request, &reply, err)) {
            size_t i;
            const json_t *item;
            json_array_foreach (dig(reply.body, "items"), i, item)
                json_array_append_new(all, digest(item));
            if (!*dig_text(reply.body, "metadata", "continue"))
                return move_ptr(&all);
        }
        /* The token has expired. That of the 410 would go on, but as of another moment. */
        if (reply.status != STATUS_GONE)
            break;
    }
    return NULL;
}
