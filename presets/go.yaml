each:
  protocol: rest
  rules:
    - allow: {method: GET, path: "${path}/**"}
with_public:
  # Large modules are redirected to the proxy's own bucket.
  - host: storage.googleapis.com
    port: 443
    protocol: rest
    rules:
      - allow: {method: GET, path: "/proxy-golang-org-prod/**"}
