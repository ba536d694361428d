# With no auth section, clients send the token in the file "token" beside this one.
listen: 127.0.0.1:8080

admin:
  listen: 127.0.0.1:9464

upstreams:
  memory:
    command: npx
    args: [-y, "@modelcontextprotocol/server-memory"]

# Nothing rotates an agent's log.
log: {requests: false}
