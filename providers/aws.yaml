description: Amazon Web Services, signed with SigV4
secrets:
  - variables: [AWS_ACCESS_KEY_ID]
  - variables: [AWS_SECRET_ACCESS_KEY]
  - variables: [AWS_SESSION_TOKEN]
    optional: true
url_variables:
  AWS_ENDPOINT_URL_S3: ${url}
# STS and IAM are left out on purpose: they answer with new keys, which the workload could read.
endpoints:
  - {host: "s3.amazonaws.com", port: 443, credential_signing: sigv4, signing_service: s3,
     allow_encoded_slash: true}
  - {host: "*.s3.amazonaws.com", port: 443, credential_signing: sigv4, signing_service: s3,
     allow_encoded_slash: true}
  - {host: "s3.*.amazonaws.com", port: 443, credential_signing: sigv4, signing_service: s3,
     allow_encoded_slash: true}
  - {host: "*.s3.*.amazonaws.com", port: 443, credential_signing: sigv4, signing_service: s3,
     allow_encoded_slash: true}
  - {host: "bedrock.*.amazonaws.com", port: 443, credential_signing: sigv4,
     signing_service: bedrock, allow_encoded_slash: true}
  - {host: "bedrock-runtime.*.amazonaws.com", port: 443, credential_signing: sigv4,
     signing_service: bedrock, allow_encoded_slash: true}
  - {host: "dynamodb.*.amazonaws.com", port: 443, credential_signing: sigv4, signing_service: dynamodb}
  - {host: "logs.*.amazonaws.com", port: 443, credential_signing: sigv4, signing_service: logs}
  - {host: "sns.*.amazonaws.com", port: 443, credential_signing: sigv4, signing_service: sns}
  - {host: "sqs.*.amazonaws.com", port: 443, credential_signing: sigv4, signing_service: sqs}
host_options: {credential_signing: sigv4, signing_service: s3, allow_encoded_slash: true}
