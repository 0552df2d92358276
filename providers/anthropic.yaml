description: Anthropic's API
secrets:
  - variables: [ANTHROPIC_API_KEY]
url_variables:
  ANTHROPIC_BASE_URL: ${base}
endpoints:
  - {host: api.anthropic.com, port: 443}
