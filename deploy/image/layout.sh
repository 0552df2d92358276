# shellcheck shell=bash
# For the scripts that build images: the OCI image layout, written with no container engine.

# store LAYOUT FILE TYPE: moves the file among the blobs, and prints its descriptor without the last
# brace.
store() {
    local sum size
    sum=$(openssl dgst -sha256 -r "$2" | cut -c-64)
    size=$(stat -c %s "$2")
    chmod 644 "$2"
    mv "$2" "$1/blobs/sha256/$sum"
    printf '{"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%s' \
        "$3" "$sum" "$size"
}

digest_in() {
    grep -o 'sha256:[0-9a-f]*' <<<"$1"
}

# write_layout LAYOUT MEMBERS LAYER...: MEMBERS is JSON for the image's configuration, and each
# LAYER a tar archive, which is moved. The image is tagged `latest`.
write_layout() {
    local layout=$1 members=$2 file layer layers='' digests='' config manifest
    mkdir -p "$layout/blobs/sha256"
    for file in "${@:3}"; do
        layer=$(store "$layout" "$file" layer.v1.tar)
        layers+="${layers:+,}$layer}"
        digests+="${digests:+,}\"$(digest_in "$layer")\""
    done
    cat >"$layout/config" <<END
{$members,"architecture":"$(dpkg --print-architecture)","os":"linux",
 "rootfs":{"type":"layers","diff_ids":[$digests]}}
END
    config=$(store "$layout" "$layout/config" config.v1+json)
    cat >"$layout/manifest" <<END
{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",
 "config":$config},"layers":[$layers]}
END
    manifest=$(store "$layout" "$layout/manifest" manifest.v1+json)
    cat >"$layout/index.json" <<END
{"schemaVersion":2,
 "manifests":[$manifest,"annotations":{"org.opencontainers.image.ref.name":"latest"}}]}
END
    echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
}
