description: Any HTTP service at --host
secrets:
  - variables: []
