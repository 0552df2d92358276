description: GitHub, for git and gh
secrets:
  # gh reads the last for any host but github.com.
  - variables: [GH_TOKEN, GITHUB_TOKEN, GH_ENTERPRISE_TOKEN]
url_variables:
  GH_HOST: ${host}
git: {host: github.com, username: x-access-token}
endpoints:
  - {host: github.com, port: 443, allow_encoded_slash: true}
  - {host: api.github.com, port: 443, allow_encoded_slash: true}
  - {host: uploads.github.com, port: 443}
  - {host: codeload.github.com, port: 443}
  - {host: raw.githubusercontent.com, port: 443}
host_options: {allow_encoded_slash: true}
