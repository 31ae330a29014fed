// A real OpenID provider: `node provider.mjs REDIRECT_URI`. Its login form takes any name.
// For a few names, it changes the ID token and signs it again.

import { once } from "node:events";
import { createServer } from "node:http";
import { SignJWT, decodeJwt, exportJWK, generateKeyPair } from "jose";
import Provider from "oidc-provider";

const [own, foreign] = await Promise.all(
  [0, 1].map(() => generateKeyPair("RS256", { extractable: true })),
);
const changes = {
  resigned: {},
  forged: {},
  expired: { exp: Math.floor(Date.now() / 1000) - 60 },
  "wrongly-issued": { iss: "https://other.example" },
  "wrongly-addressed": { aud: "another-client" },
  replayed: { nonce: "of-another-sign-in" },
};

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
// Another site than Uptake's 127.0.0.1, so that SameSite applies.
const issuer = `http://localhost:${server.address().port}`;
const provider = new Provider(issuer, {
  clients: [{ client_id: "uptake", client_secret: "s3cret:+", redirect_uris: [process.argv[2]] }],
  jwks: { keys: [{ ...(await exportJWK(own.privateKey)), kid: "one" }] },
  cookies: { keys: ["for tests"] },
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({
      sub,
      email: `${sub.replace("unverified-", "")}@Acme.example`,
      email_verified: !sub.startsWith("unverified-"),
      groups: sub === "analyst" ? ["everyone", "Billing"] : ["everyone"],
    }),
  }),
});
provider.use(async (context, next) => {
  await next();
  const claims = context.body?.id_token && decodeJwt(context.body.id_token);
  if (claims && claims.sub in changes) {
    context.body.id_token = await new SignJWT({ ...claims, ...changes[claims.sub] })
      .setProtectedHeader({ alg: "RS256", kid: "one" })
      .sign((claims.sub === "forged" ? foreign : own).privateKey);
  }
});
server.on("request", provider.callback());
console.error(`Listening on ${issuer}`);
