# This directory holds what commit bcb5ff7 read and wrote. It must keep working,
# so never edit it: save another set for a later release.
# The ids were sealed with seal-key alone; the other key came later.
listen: [127.0.0.1:0]
public_url: https://gateway.example.com
admin: {listen: "127.0.0.1:0", hosts: [status.example.com]}
origin: {allow: ["https://*.example.com"], hosts: ["gateway.internal:8080"]}
trusted_proxies: [10.0.0.0/8]
seal_keys: [a-newer-key-that-has-sealed-nothing-yet, "${file:seal-key}"]
sessions: {idle_timeout: 20m, input_timeout: 5m, max: 500}
cache: {bytes: 8MiB}
streams: {keep_alive: 20s, write_timeout: 30s}
limits:
  header_bytes: 32KiB
  request_bytes: 1MB
  message_bytes: 4MiB
  buffered_bytes: 64MiB
  read_timeout: 45s
  in_flight: 200
  open_streams: 400
log: {level: "${LOG_LEVEL:-info}", format: json, requests: true}
shutdown_delay: 0s
shutdown_timeout: 2s

auth:
  scopes: [mcp]
  tokens:
    - {subject: ann, token: ann-secret, scopes: [mcp, write]}
    - {subject: bob, sha256: 9f03ef1533a68d2f506f81ef463c1183a82a6bd40e45613f36e6fe1889cf1b99, scopes: mcp}
  issuers:
    - issuer: ${ISSUER}
      audiences: [gateway]
      jwks_url: ${ISSUER}/keys
      leeway: 10s
      introspection: {url: "${ISSUER}/introspect", client_id: gateway, client_secret: "${CLIENT_SECRET}"}

upstreams:
  old: &pool
    targets: [{url: "http://old.invalid/mcp", weight: 2}]
    era: legacy
    balance: least_in_flight
    health: {interval: 0s, timeout: 3s, failures: 5}
    idle_timeout: 2s
    timeout: 1m
    headers: {X-Team: data}
    identity_headers: {X-User: subject}
    cache: false
  new:
    <<: *pool
    targets: http://new.invalid/keys/a-segment-that-is-long-enough-to-be-a-secret/mcp
    era: modern
    cache: {enabled: true, resources: true}
    oauth: {grant: client_credentials, token_url: "${ISSUER}/token", client_id: gateway, client_secret: "${CLIENT_SECRET}", scopes: [read], audience: new}
  local:
    command: ${GATEWAY}
    args: [version]
    env: {MODE: quiet}
    dir: .
    transport: stdio
    max_processes: 2
  all:
    merge:
      - {upstream: old, prefix: o, tools: ["e*"], timeout: 30s}
      - {upstream: new, rename: {echo: say}, timeout: 30s}

endpoints:
  /old: old
  /new: {upstream: new}
  /local: {upstream: local, auth: {tokens: [{subject: ops, token: ops-secret}]}}
  /all: all
  /routed:
    upstream: old
    routes:
      - {match: {method: tools/call, name: "new-*", args: {region: "eu*"}}, upstream: new}
    access:
      - {name: no-drops, match: {name: "drop*"}, action: deny}
      - {match: {method: tools/call}, action: allow, scopes: [write], when: 'subject == "ann"'}
    rate_limits:
      - {match: {name: scarce}, per: subject, limit: 1, window: 24h}
