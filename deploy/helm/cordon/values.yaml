# See docs/kubernetes.md.

# As NAME@sha256:HEX, from deploy/image/build. It runs the node and each sandbox's supervisor.
image: ""
imagePullSecrets: [] # names; each must exist in both namespaces

node:
  settings: {} # more of node.yaml
  policy: {} # the workspace's policy.yaml; the chart sets `placement` itself
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []

state:
  size: 10Gi
  storageClass: "" # the cluster's default

sandboxes:
  namespace: "" # the release's name, and -sandboxes
  createNamespace: true
  options: {} # more of drivers.kubernetes.options

apiServer:
  host: "" # kubernetes.default.svc
  port: 443 # counts only with a host

networkPolicy:
  enabled: true
  dns:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: kube-system}
  # Where the node may connect, besides DNS. Narrow it to your API server's addresses.
  nodeEgress:
    - ports: [{port: 443}, {port: 6443}]
  # Where a supervisor may connect, besides DNS and other sandboxes: to public addresses.
  sandboxEgress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
