description: An LLM gateway at --url, for OpenAI's and Anthropic's clients
secrets:
  # Both go out as bearer tokens. ANTHROPIC_API_KEY would go in x-api-key, which fewer gateways take.
  - variables: [OPENAI_API_KEY, ANTHROPIC_AUTH_TOKEN]
url_variables:
  OPENAI_BASE_URL: ${url}
  ANTHROPIC_BASE_URL: ${base}  # these clients add the /v1 themselves
