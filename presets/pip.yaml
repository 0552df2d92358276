each:
  protocol: rest
  rules:
    - allow: {method: GET, path: "${path}/**"}
    # An index links to its files wherever it likes.
    - allow: {method: GET, path: "/**/*.{whl,zip,tgz,tar.gz,tar.bz2,tar.xz}{,.metadata}"}
    # The JSON API, which Poetry reads
    - allow: {method: GET, path: "/pypi/{*,*/*}/json"}
