network_policies:
  a: &rule {endpoints: [{host: 10.0.0.1, port: 22}], binaries: []}
  b: *rule
