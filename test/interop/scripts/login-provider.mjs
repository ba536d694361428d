// A company's provider, on a free loopback port: it refuses registration, ignores
// resource, and knows one client, whose redirect URI is the argument. It prints its
// issuer URL. Its sign-in page has one button, which signs in alice.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "gateway",
      client_secret: "needs encoding: +%",
      grant_types: ["authorization_code", "refresh_token"],
      redirect_uris: [process.argv[2]],
    },
  ],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: ["for tests only"] },
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: ["eng"] }),
  }),
  pkce: { required: () => true },
  rotateRefreshToken: true,
  features: { devInteractions: { enabled: false }, registration: { enabled: false }, resourceIndicators: { enabled: false } },
});

async function signIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end(`<form method="post"><button name="as" value="alice">Sign in</button></form>`);
  }
  const grant = new provider.Grant({ accountId: "alice", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, { login: { accountId: "alice" }, consent: { grantId: await grant.save() } });
}

const serve = provider.callback();
server.on("request", (request, response) => (request.url.startsWith("/interaction/") ? signIn : serve)(request, response));
console.log(`issuer ${issuer}`);
