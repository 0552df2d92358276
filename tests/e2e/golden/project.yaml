limits: {wall_time: 2h}
filesystem_policy: {read_write: [./build], read_only: [./vendor]}
network_policies:
  api:
    endpoints: [{host: api.example.test, port: 443, access: read-only}]
rules:
  - {approved: {host: files.cloud.example.test, port: 443}}
