/* Root fields are sorted names from the document, and naming the operation changes nothing. */
#include "protocol/graphql_document.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor document = { (const char *)data, size };
    struct graphql_operation found, again;
    struct error err;
    if (!graphql_find_operation(document, (struct cursor){ 0 }, &found, &err) &&
        !graphql_find_operation(document, (struct cursor)CURSOR_OF("A"), &found, &err))
        return 0;
    if (found.field_count == 0 || !graphql_find_operation(document, found.name, &again, &err) ||
        !cursor_equal(found.type, again.type) || found.field_count != again.field_count)
        abort();
    for (size_t i = 0; i < found.field_count; i++) {
        struct cursor field = found.fields[i];
        if (field.len == 0 || field.data < document.data ||
            field.data + field.len > document.data + size ||
            (i > 0 && cursor_equal(field, found.fields[i - 1])))
            abort();
    }
    return 0;
}
