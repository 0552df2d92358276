/* tests/e2e/test_identity.py has the SVIDs that another implementation makes. */
#include "parser_samples.h"

#include "identity/jwt.h"
#include "identity/keys.h"
#include "identity/svid.h"

#define DOMAIN "example.org"
#define WORKLOAD ID_SCHEME DOMAIN "/w"

enum {
    START = 1800000000,
    LIFETIME = 4000,
    LONGEST = LIFETIME / KEYS_OVERLAPS,
};

static struct error err;

static const struct bundle *find(void *bundle, struct cursor domain, struct error *unused)
{
    return bundle;
}

struct issued {
    X509 *certificate;
    struct buf token;
};

static void issued_free(struct issued *issued)
{
    X509_free(issued->certificate);
    buf_free(&issued->token);
}

static struct issued issue(const struct keys *keys, time_t now)
{
    const struct generation *signer = keys_signer(keys, now, LIFETIME);
    scoped_key EVP_PKEY *key = key_generate();
    struct svid_request request = { WORKLOAD, &(struct strv){ 0 }, key, now, now + LONGEST };
    struct issued issued = { svid_make(&request, signer->certificate, signer->key) };
    scoped_json json_t *claims = json_pack("{s:s, s:s, s:I}", "sub", WORKLOAD, "aud", "us", "exp",
                                           (json_int_t)now + LONGEST);
    if (!issued.certificate || !jwt_make(&issued.token, claims, &signer->token_key) ||
        !issued.token.data)
        abort();
    return issued;
}

/* How many of the two. */
static int count_valid(const struct issued *issued, struct bundle *bundle, time_t now)
{
    struct proof_context context = { find, bundle, "us", now * 1000 };
    struct caller first = { 0 }, second = { 0 };
    int valid = svid_check(&context, issued->certificate, NULL, &first, &err) +
                jwt_check(&context, buf_bytes(&issued->token), &second, &err);
    free(first.id);
    free(second.id);
    return valid;
}

static void ids_agree_with_the_grammar(void **state)
{
    static const char *const parts[] = { "a",   "B", "0", ".", "..", "/", "/", "/x", "-", "_",
                                         "%41", ":", "@", "?", "#",  "*", " ", "é",  "\n" };
    for (size_t round = 0; round < 3000; round++) {
        scoped_buf struct buf sample = { 0 };
        buf_add_text(&sample, pick(4) ? ID_SCHEME DOMAIN : pick(4) ? ID_SCHEME : "SPIFFE://a");
        for (size_t n = pick(5); n > 0; n--)
            buf_add_text(&sample, parts[pick(pick(3) ? 10 : ARRAY_LEN(parts))]);
        check_variants(&sample);
    }
    struct spiffe_id id;
    const char *why;
    scoped_buf struct buf longest = { 0 };
    buf_add_text(&longest, WORKLOAD);
    repeat(&longest, "w", ID_MAX_BYTES - longest.len);
    assert_true(id_parse_workload(buf_bytes(&longest), &id, &why));
    buf_add_text(&longest, "w");
    assert_false(id_parse_workload(buf_bytes(&longest), &id, &why));
}

/* Each SVID is good to its last second, also by a bundle that is a quarter of a lifetime old. */
static void rotation_leaves_no_gap(void **state)
{
    scoped(keys_free) struct keys keys = { 0 };
    struct bundle bundles[40] = { 0 };
    const time_t step = LONGEST / 4;
    for (size_t i = 0; i < ARRAY_LEN(bundles); i++) {
        time_t now = START + (time_t)i * step;
        assert_true(keys_rotate(&keys, DOMAIN, now, LIFETIME));
        assert_in_range(keys.count, 1, 2);
        assert_true(keys_next_rotation(&keys, LIFETIME) > now);
        keys_publish(&keys, &bundles[i]);
        scoped(issued_free) struct issued issued = issue(&keys, now);
        assert_int_equal(count_valid(&issued, &bundles[i < 4 ? 0 : i - 4], now), 2);
        assert_int_equal(count_valid(&issued, &bundles[i], now + LONGEST - 1), 2);
        assert_int_equal(count_valid(&issued, &bundles[i], now + LONGEST + 1), 0);
        assert_string_equal(err.code, "identity_expired");
        if (now >= START + LIFETIME)
            assert_int_equal(count_valid(&issued, &bundles[0], now), 0);
    }
    assert_int_equal(keys.sequence, 5);
    for (size_t i = 0; i < ARRAY_LEN(bundles); i++)
        bundle_free(&bundles[i]);
}

static void stored_keys_come_back_or_say_why_not(void **state)
{
    scoped(keys_free) struct keys keys = { 0 }, again = { 0 }, newer = { 0 }, damaged = { 0 };
    scoped_bundle struct bundle bundle = { 0 };
    assert_true(keys_rotate(&keys, DOMAIN, START, LIFETIME));
    keys_publish(&keys, &bundle);
    scoped_json json_t *stored = keys_write(&keys);
    assert_true(keys_read(stored, &again, &err));
    scoped(issued_free) struct issued issued = issue(&again, START);
    assert_int_equal(count_valid(&issued, &bundle, START), 2);

    json_t *generation = json_array_get(json_object_get(stored, "generations"), 0);
    json_object_set(generation, "key", json_object_get(generation, "token_key"));
    assert_false(keys_read(stored, &damaged, &err));
    assert_non_null(strstr(err.message, "damaged"));
    json_object_set_new(stored, "version", json_integer(KEYS_VERSION + 1));
    assert_false(keys_read(stored, &newer, &err));
    assert_non_null(strstr(err.message, "newer"));
}

static void no_changed_token_verifies(void **state)
{
    scoped(keys_free) struct keys keys = { 0 };
    scoped_bundle struct bundle bundle = { 0 };
    assert_true(keys_rotate(&keys, DOMAIN, START, LIFETIME));
    keys_publish(&keys, &bundle);
    scoped(issued_free) struct issued issued = issue(&keys, START);
    struct proof_context context = { find, &bundle, "us", START * INT64_C(1000) };
    struct caller caller;
    for (char *at = issued.token.data; *at; at++) {
        *at ^= 1; /* in the last character, that is a bit that carries nothing */
        assert_false(jwt_check(&context, buf_bytes(&issued.token), &caller, &err));
        *at ^= 1;
    }
    assert_int_equal(count_valid(&issued, &bundle, START), 2);
}

static void seeded_files_keep_the_properties(void **state)
{
    scoped(keys_free) struct keys keys = { 0 };
    scoped_bundle struct bundle bundle = { 0 };
    assert_true(keys_rotate(&keys, DOMAIN, START, LIFETIME));
    keys_publish(&keys, &bundle);
    scoped(issued_free) struct issued issued = issue(&keys, START);
    scoped_json json_t *document = bundle_write(&bundle);
    for (size_t round = 0; round < 250; round++) {
        scoped_buf struct buf sample = { 0 };
        if (round % 5 == 0)
            json_write(&sample, document);
        else if (round % 5 == 1)
            assert_true(bundle_write_pem(&sample, &bundle));
        else if (round % 5 == 2)
            assert_true(certificate_write_der(&sample, issued.certificate));
        else
            buf_add_text(&sample, round % 5 == 3 ? issued.token.data
                                                 : "{\"sub\":\"" WORKLOAD "\",\"aud\":[\"us\"],"
                                                   "\"exp\":1800000001}");
        check_variants(&sample);
    }
}

static void a_bundle_skips_what_is_unknown_and_refuses_what_is_broken(void **state)
{
    static const struct {
        const char *text, *fault;
    } cases[] = {
        { "{\"keys\":[], \"spiffe_sequence\":18446744073709551615}" },
        { "\xef\xbb\xbf\r\n {\"keys\":[{\"kty\":\"OKP\",\"use\":\"jwt-svid\"}, 7]}" },
        { "{\"keys\":[{\"kty\":\"RSA\",\"use\":\"wit-svid\"}, {\"kty\":\"RSA\"}]}" },
        { "{\"keys\":[{\"kty\":\"RSA\",\"use\":\"x509-svid\",\"x5c\":[]}]}" },
        { "{\"trust_domains\":{\"" DOMAIN "\":{\"keys\":[]}}}" },
        { "{\"trust_domains\":{\"other\":{\"keys\":[]}}}", "does not list" },
        { "{\"keys\":[],\"keys\":[]}", "repeats" },
        { "{}", "no list" },
        { "", "neither" },
        { "{\"keys\":[{\"kty\":\"RSA\",\"use\":\"jwt-svid\"}]}", "`kid`" },
        { "{\"keys\":[{\"kty\":\"RSA\",\"use\":\"jwt-svid\",\"kid\":\"k\",\"n\":\"AQAB\",\"e\":"
          "\"AQAB\"}]}",
          "2048" },
        { "{\"keys\":[{\"kty\":\"RSA\",\"use\":\"x509-svid\",\"x5c\":[\"AAAA\"]}]}", "entry 1" },
        { "-----BEGIN CERTIFICATE-----\nAAAA", "END" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped_bundle struct bundle bundle = { 0 };
        bool parsed = bundle_parse(text_bytes(cases[i].text), DOMAIN, &bundle, &err);
        assert_int_equal(parsed, !cases[i].fault);
        assert_true(parsed ? bundle.key_count + bundle.authority_count == 0
                           : cases[i].fault && strstr(err.message, cases[i].fault));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_agree_with_the_grammar),
        cmocka_unit_test(rotation_leaves_no_gap),
        cmocka_unit_test(stored_keys_come_back_or_say_why_not),
        cmocka_unit_test(no_changed_token_verifies),
        cmocka_unit_test(seeded_files_keep_the_properties),
        cmocka_unit_test(a_bundle_skips_what_is_unknown_and_refuses_what_is_broken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
