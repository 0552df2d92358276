description: OpenAI's API
secrets:
  - variables: [OPENAI_API_KEY, CODEX_API_KEY]
url_variables:
  OPENAI_BASE_URL: ${url}
endpoints:
  - {host: api.openai.com, port: 443}
