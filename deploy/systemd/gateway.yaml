# On loopback, for a proxy on this host that ends TLS.
listen: 127.0.0.1:8080
public_url: https://mcp.example.com
trusted_proxies: [127.0.0.1/32]

admin:
  listen: 127.0.0.1:9464

auth:
  tokens:
    - {subject: first-client, token: "${file:${CREDENTIALS_DIRECTORY}/token}"}

# With a key, sessions outlive a restart.
seal_keys: ["${file:${CREDENTIALS_DIRECTORY}/seal-key}"]

upstreams:
  tools:
    targets: [http://127.0.0.1:3001/mcp]
