locked: [limits]
limits: {wall_time: 8h}
filesystem_policy: {deny: [./.env]}
rules:
  - {id: no-push, deny: {command: "git  push *"}, locked: true}
  - {id: cloud, ask: {host: "**.Cloud.example.test"}}
  - {id: web, deny: {tool: WebFetch}}
