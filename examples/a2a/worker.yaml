version: 1
services:
  tasks: {port: 8080, protocol: a2a}
inbound_policy:
  - caller: "spiffe://openshell.local/openshell/sandbox/*"
    protocol: a2a
    allow: [SendMessage, GetTask, SubscribeToTask]
    deny: [CancelTask]
  - caller: "spiffe://openshell.local/openshell/sandbox/agent-admin-*"
    protocol: a2a
    allow: ["*"]
