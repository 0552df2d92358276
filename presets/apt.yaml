each:
  protocol: rest
  rules:
    - allow: {method: GET, path: "${path}/**"}
