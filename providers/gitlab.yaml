description: GitLab, for git and glab
secrets:
  - variables: [GITLAB_TOKEN]
url_variables:
  GITLAB_HOST: ${url}
git: {host: gitlab.com, username: oauth2}
# The API names a project as group%2Fproject.
endpoints:
  - {host: gitlab.com, port: 443, allow_encoded_slash: true}
host_options: {allow_encoded_slash: true}
