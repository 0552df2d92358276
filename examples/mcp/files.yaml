version: 1
services:
  files: {port: 8080, protocol: mcp, path: /mcp}
inbound_policy:
  - id: readers
    caller: "spiffe://openshell.local/openshell/sandbox/*"
    protocol: mcp
    allow:
      - operation: tools/call:read_file
        where:
          path: {under: /data}
