providers: [cordon]
rules:
  - {id: web, ask: {tool: WebFetch}}
  - {allow: {host: models.example.test}}
