each:
  protocol: rest
  rules:
    - allow: {method: GET, path: "${path}/**"}
    # Crates lie beside the index, not beneath it.
    - allow: {method: GET, path: "/**/{*/[0-9]*/download,*.crate}"}
    # Fetching an index that is a Git repository
    - allow: {method: POST, path: "${path}/git-upload-pack"}
