each:
  protocol: rest
  rules:
    - allow: {method: GET, path: "/**"}
    - allow: {method: HEAD, path: "/**"}
    # Fetching an index that is a Git repository
    - allow: {method: POST, path: "/**/git-upload-pack"}
with_public:
