/* The text as a type's file, and as what is supplied for one secret and for several. */
#include <string.h>

#include "compiler/provider_type.h"
#include "compiler/secrets.h"

static void supply(const char *shape, struct cursor text)
{
    struct error err;
    scoped_json json_t *secrets = json_loads(shape, 0, NULL);
    if (!secrets_read(secrets, text, &err)) {
        if (strcmp(err.code, "secret_invalid") != 0)
            abort();
        return;
    }
    const char *value = json_get_string(json_array_get(secrets, 0), "value");
    if (strpbrk(value, "\r\n") || !memmem(text.data, text.len, value, strlen(value)))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor text = { (const char *)data, size };
    supply("[{\"variables\": [\"A\"]}]", text);
    supply("[{\"variables\": [\"A\"]}, {\"variables\": [\"B\"], \"optional\": true}]", text);

    struct error err;
    scoped_provider_type struct provider_type type = { 0 };
    if (!provider_type_read(&type, "type.yaml", text, &err))
        return 0;
    for (size_t with_host = 0; with_host < 2; with_host++) {
        scoped(layer_free) struct layer layer = { 0 };
        scoped_json json_t *provider =
            json_pack("{s:s, s:[s*]}", "name", "p", "hosts", with_host ? "a.example" : NULL);
        if (!provider_type_layer(&type, provider, NULL, &layer, &err) && !err.code[0])
            abort();
    }
    return 0;
}
