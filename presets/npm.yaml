# The public registry is the one that the installed npm names as its default.
each:
  protocol: rest
  allow_encoded_slash: true  # @scope%2Fname
  rules:
    - allow: {method: GET, path: "/**"}
    - allow: {method: HEAD, path: "/**"}
    # An audit is a question, though it is posted.
    - allow: {method: POST, path: "/-/npm/v1/security/**"}
    - allow: {method: POST, path: "/**/-/npm/v1/security/**"}
