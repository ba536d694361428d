listen: 127.0.0.1:28460
public_url: http://127.0.0.1:28460
store: state.db
upstreams:
  tracker: {targets: ["http://127.0.0.1:28462/mcp"], oauth: {grant: authorization_code}, identity_headers: {X-Email: claims.email}}
endpoints:
  /own: tracker
  /mcp:
    upstream: tracker
    auth:
      tokens: [{subject: ci, token: the-token-of-the-ci-job}]
      login:
        issuer: http://127.0.0.1:28461
        client_id: gateway
        client_secret: "s3cret+/&= :%"
        scopes: [openid, offline_access]
        claims: [email, groups]
        allow: [{claims: {email: "*@example.com"}}]
        grants: [{scopes: [read], to: {claims: {groups: eng}}}]
        lifetime: 876000h
        access_token_lifetime: 876000h
