each:
  protocol: rest
  allow_encoded_slash: true  # @scope%2Fname
  rules:
    - allow: {method: GET, path: "${path}/**"}
    # GitLab and GitHub link to tarballs outside the registry's path.
    - allow: {method: GET, path: "/**/-/**/*.tgz"}
    - allow: {method: GET, path: "/download/@*/*/*/*"}
    # An audit is a question, though it is posted.
    - allow: {method: POST, path: "${path}/-/npm/v1/security/**"}
