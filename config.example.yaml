# An annotated configuration. It passes `mcp-gateway check --config config.example.yaml`
# as it stands. docs/configuration.md lists every key and its default.
#
# In any value, ${VAR}, ${VAR:-default} and ${file:PATH} are expanded. Relative
# paths begin at this file. The gateway reloads when the file changes.

listen: 127.0.0.1:8080 # one or a list: host:port, unix:PATH, npipe:NAME
public_url: https://mcp.example.com # its host passes the Host check, and it is the tokens' audience
# tls: {cert_file: tls.crt, key_file: tls.key}
# trusted_proxies: [10.0.0.0/8] # whose X-Forwarded-* headers to believe

admin:
  listen: 127.0.0.1:9464 # /metrics, /healthz, /readyz and the status page

origin:
  allow: [https://app.example.com, "https://*.example.com"] # web pages that may call
  hosts: [mcp.internal] # besides public_url's host and the loopback names

# Without this section a socket needs no token, loopback takes a generated one,
# and any other address refuses to start.
auth:
  issuers:
    - issuer: https://login.example.com
      # audiences: [api://mcp] # default: public_url plus the endpoint's path
  # login: # people log in with only the URL; the provider's redirect URI is PUBLIC_URL/oauth/callback
  #   issuer: https://login.example.com
  #   client_id: gateway
  #   client_secret: "${IDP_SECRET}"
  #   scopes: [openid, email, offline_access]
  #   claims: [email, groups]
  #   grants: [{scopes: [sql:read], to: {claims: {groups: eng}}}]
  # tokens:
  #   - {subject: ci, token: "${CI_TOKEN}", scopes: [sql:read]} # or sha256: HEX

upstreams:
  sql-us: # a pool of interchangeable servers
    targets:
      - https://us-1.example.com/mcp
      - {url: "https://us-2.example.com/mcp", weight: 2}
    # headers: {Authorization: "Bearer ${file:/run/secrets/sql}"}
    identity_headers: {X-User: subject} # a client cannot forge these

  sql-eu: # a server on a Unix socket
    targets: [unix:/run/sql-eu.sock]
    path: /mcp
    timeout: 5m # the longest silence in a call

  files: # a local server, started on first use
    command: npx
    args: [-y, "@modelcontextprotocol/server-filesystem", "${DOCS_DIR:-/srv/docs}"]
    env: {LOG_LEVEL: warn} # it gets little else of the gateway's environment
    era: auto # auto, modern or legacy; clients of the other era are translated

  all: # several servers behind one URL, with tools named PREFIX__name
    merge:
      - sql-us
      - {upstream: files, prefix: fs, tools: ["read_*"]}

# A denied, limited or failed call is answered with status 200, which every client
# survives. The default, status, answers 403, 429 or 502. An endpoint may set its own.
refusals: in_band

# When left out: /NAME/mcp for each upstream, and /mcp if there is only one.
endpoints:
  /mcp:
    upstream: sql-us # when no route matches
    routes: # the first match wins
      - match: {method: tools/call, name: execute_sql, params: {Region: "eu-*"}}
        upstream: sql-eu
    access: # the first match decides, and no match denies
      - {match: {name: "drop_*"}, action: deny}
      - match: {name: execute_sql}
        action: allow
        scopes: [sql:read]
        when: args.region in claims.regions
      - {action: allow}
    rate_limits:
      - {match: {method: tools/call}, per: subject, limit: 100, window: 1m}

  /all/mcp:
    upstream: all

# Replicas that share a key continue each other's sessions. 32 characters or more.
# seal_keys: ["${SEAL_KEY}"]
# redis: {url: "redis://localhost:6379"} # to share rate limits and logins
# store: {path: state.db} # where logins are kept without Redis

sessions: {idle_timeout: 30m}
streams: {keep_alive: 15s}
limits: {request_bytes: 16MiB, message_bytes: 64MiB}
log: {level: info, format: json, requests: true, on_full: drop}
shutdown_timeout: 25s
