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
  "for-another-application": { aud: ["uptake", "another-client"], azp: "another-client" },
  "shared-with-no-party": { aud: ["uptake", "another-client"] },
  // These have what each provider's documentation gives for its ID tokens.
  auth0: {
    email: "auth0@acme.example",
    email_verified: true,
    updated_at: "2026-03-02T12:00:00.000Z",
  },
  zitadel: { aud: ["uptake", "its-project"], azp: "uptake" },
  okta: { email: "okta@acme.example", groups: ["Everyone"] },
  entra: { email: "entra@acme.example", xms_edov: true },
  "entra-unverified": { email: "entra-unverified@acme.example", xms_edov: false },
  "entra-in-many-groups": {
    email: "entra-in-many-groups@acme.example",
    xms_edov: true,
    _claim_names: { groups: "src1" },
    _claim_sources: { src1: { endpoint: "https://graph.example/getMemberObjects" } },
  },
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
    // Entra ID's user info has neither groups nor a mark on the address.
    claims: () =>
      sub.startsWith("entra")
        ? { sub, email: `${sub}@acme.example` }
        : {
            sub,
            email: `${sub.replace("unverified-", "")}@Acme.example`,
            email_verified: !sub.startsWith("unverified-"),
            groups: sub === "analyst" ? ["everyone", "Billing"] : ["everyone"],
          },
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
