#include "identity/keys.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "identity/svid.h"

static void generation_free(struct generation *generation)
{
    X509_free(generation->certificate);
    EVP_PKEY_free(generation->key);
    EVP_PKEY_free(generation->token_key.key);
    free(generation->token_key.id);
}

void keys_free(struct keys *keys)
{
    for (size_t i = 0; i < keys->count; i++)
        generation_free(&keys->generations[i]);
    free(keys->generations);
    *keys = (struct keys){ 0 };
}

/* Takes it over, and keeps it only if it is whole. */
static bool add(struct keys *keys, struct generation *generation)
{
    if (!generation->certificate || !generation->key || !generation->token_key.key ||
        !generation->token_key.id || generation->expires <= 0 ||
        X509_check_private_key(generation->certificate, generation->key) != 1) {
        generation_free(generation);
        return false;
    }
    keys->generations = xreallocarray(keys->generations, keys->count + 1, sizeof *generation);
    keys->generations[keys->count++] = *generation;
    return true;
}

static bool read_generation(struct keys *keys, const json_t *stored)
{
    const char *id = json_get_string(stored, "token_key_id");
    struct generation generation = {
        base64_read_certificate(json_get_string(stored, "certificate")),
        base64_read_private_key(json_get_string(stored, "key")),
        { id ? xstrdup(id) : NULL, base64_read_private_key(json_get_string(stored, "token_key")) },
        (time_t)json_get_integer(stored, "expires"),
    };
    return add(keys, &generation);
}

bool keys_read(const json_t *stored, struct keys *ret, struct error *err)
{
    if (json_get_integer(stored, "version") > KEYS_VERSION) {
        error_set(err, "state_unusable", "a newer Cordon stored this node's SPIFFE authority");
        return fail_hint(err, "upgrade Cordon");
    }
    const json_t *generations = json_object_get(stored, "generations");
    bool whole = json_array_size(generations) > 0;
    ret->sequence = json_get_integer(stored, "sequence");
    for (size_t i = 0; whole && i < json_array_size(generations); i++)
        whole = read_generation(ret, json_array_get(generations, i));
    if (whole)
        return true;
    error_set(err, "state_unusable", "this node's stored SPIFFE authority is damaged");
    return fail_hint(err, "restore cordon.db, or name another trust domain in identity.prefix");
}

static json_t *write_generation(const struct generation *generation)
{
    scoped_buf struct buf certificate = { 0 }, key = { .secret = true };
    scoped_buf struct buf token_key = { .secret = true };
    if (!base64_write_certificate(&certificate, generation->certificate) ||
        !base64_write_private_key(&key, generation->key) ||
        !base64_write_private_key(&token_key, generation->token_key.key))
        return NULL;
    return json_pack("{s:s, s:s, s:s, s:s, s:I}", "certificate", certificate.data, "key", key.data,
                     "token_key", token_key.data, "token_key_id", generation->token_key.id,
                     "expires", (json_int_t)generation->expires);
}

json_t *keys_write(const struct keys *keys)
{
    scoped_json json_t *generations = json_array();
    for (size_t i = 0; i < keys->count; i++)
        if (json_array_append_new(generations, write_generation(&keys->generations[i])) < 0)
            return NULL;
    return json_pack("{s:i, s:I, s:O}", "version", KEYS_VERSION, "sequence", keys->sequence,
                     "generations", generations);
}

static bool generate(struct keys *keys, const char *domain, time_t now, time_t lifetime)
{
    struct generation generation = {
        .key = key_generate(),
        .token_key = { certificate_unique_name(""), key_generate() },
        .expires = now + lifetime,
    };
    if (generation.key)
        generation.certificate = svid_make_authority(domain, generation.key, now, now + lifetime);
    return add(keys, &generation);
}

static time_t successor_due(const struct keys *keys, time_t lifetime)
{
    return keys->count > 0 ? keys->generations[keys->count - 1].expires - lifetime / 2 : 0;
}

bool keys_rotate(struct keys *keys, const char *domain, time_t now, time_t lifetime)
{
    size_t before = keys->count, kept = 0;
    for (size_t i = 0; i < before; i++) {
        if (keys->generations[i].expires > now)
            keys->generations[kept++] = keys->generations[i];
        else
            generation_free(&keys->generations[i]);
    }
    keys->count = kept;
    bool due = now >= successor_due(keys, lifetime);
    keys->sequence += due || kept < before;
    return !due || generate(keys, domain, now, lifetime);
}

time_t keys_next_rotation(const struct keys *keys, time_t lifetime)
{
    return MIN(keys->generations[0].expires, successor_due(keys, lifetime));
}

const struct generation *keys_signer(const struct keys *keys, time_t now, time_t lifetime)
{
    size_t i = 0;
    while (i + 1 < keys->count && keys->generations[i].expires - now < lifetime / KEYS_OVERLAPS)
        i++;
    return &keys->generations[i];
}

void keys_publish(const struct keys *keys, struct bundle *bundle)
{
    for (const struct generation *at = keys->generations; at < keys->generations + keys->count;
         at++) {
        bundle_add_authority(bundle, at->certificate);
        bundle_add_key(bundle, at->token_key.id, at->token_key.key);
    }
}
