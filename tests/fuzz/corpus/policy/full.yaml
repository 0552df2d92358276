version: 1
profile: read-only
filesystem_policy:
  include_workdir: true
  read_only: [~/.cargo, ./vendor]
  read_write:
    - ~/.cache/ccache
  deny: [./.env]
landlock: {compatibility: best_effort}
process: {run_as_user: sandbox, run_as_group: 1234}
network_policies:
  github:
    name: GitHub
    endpoints:
      - {host: api.github.com, port: 443, protocol: tcp, tls: skip}
      - host: "**.example.com"
        ports: [80, 443]
        allowed_ips: [10.0.0.0/8, "fd00::/8"]
    binaries: [{path: /usr/bin/gh}]
limits: {wall_time: 1h30m}
