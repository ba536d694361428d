listen: :8080
public_url: https://mcp.example.com
origin:
  hosts: [mcp-gateway, "*.svc", "*.svc.cluster.local"]
# Name your ingress controller's addresses, or every client will seem to be it.
# trusted_proxies: [10.0.8.0/24]

admin:
  listen: :9464

auth:
  tokens:
    - {subject: first-client, token: "${file:secrets/token}"}

# With the same key, any replica continues any session.
seal_keys: ["${file:secrets/seal-key}"]

# Some clients drop their whole connection at a 403, 429 or 502.
refusals: in_band

upstreams:
  tools:
    targets: [http://tools:8080/mcp]

# Keep serving while the pod is taken out of the Service.
shutdown_delay: 5s
shutdown_timeout: 25s
