// What a request's transport says: its session, its headers and who is calling.

import { randomBytes } from "node:crypto";
import { type Json, parse, short } from "./json.js";
import type { Settings } from "./settings.js";

const TENANT_CLAIMS = ["tenant_id", "tenant", "tid", "org_id"];
/** On stdio, one run of the server is one session. */
const STDIO_SESSION = randomBytes(16).toString("hex");

export interface Caller {
  user?: string;
  tenant?: string;
  tokenId?: string;
  /** The hash of the token. The token itself goes no further than this file. */
  fingerprint?: string;
}

export interface Origin {
  settings: Settings;
  caller: Caller;
  session?: string;
  isHttp: boolean;
  header(name: string): string | undefined;
}

export function ofStdio(settings: Settings): Origin {
  const { user, tenant } = settings.options;
  const header = (): undefined => undefined;
  return { settings, caller: { user, tenant }, session: STDIO_SESSION, isHttp: false, header };
}

/** `headers` are those of Node.js or of `fetch`. `auth` is what the server's verifier returned. */
export function ofHttp(headers: Json, auth: Json, session: Json, settings: Settings): Origin {
  const whole = (name: string): string | undefined =>
    (typeof headers.get === "function" ? headers.get(name) : headers[name.toLowerCase()]) ||
    undefined;
  const header = (name: string): string | undefined => short(whole(name));
  return {
    settings,
    caller: callerOf(whole, auth, settings),
    session: short(session, header("mcp-session-id")),
    isHttp: true,
    header,
  };
}

/** Reads the caller from the token that the server verified, or else from the bearer token. */
function callerOf(header: Origin["header"], auth: Json, settings: Settings): Caller {
  const { user, tenant, userClaim, tenantClaim, userHeader, tenantHeader } = settings.options;
  const token: string | undefined = auth?.token || bearerToken(header("authorization"));
  // By the SDK's convention, a verifier puts the token's claims in `extra`.
  const claims = { ...claimsOf(token), ...auth?.extra };
  const stated = (name?: string): string | undefined => {
    const value = name && header(name);
    return token && token.length >= 8 && value?.endsWith(token) ? undefined : value;
  };
  const tenants = (tenantClaim ? [tenantClaim] : TENANT_CLAIMS).map((name) => claims[name]);
  const fingerprint = token && settings.hash(token);
  return {
    user: short(stated(userHeader), claims[userClaim ?? "sub"], user),
    tenant: short(stated(tenantHeader), ...tenants, tenant),
    tokenId: short(claims.jti, fingerprint),
    fingerprint,
  };
}

function bearerToken(credential = ""): string | undefined {
  const [scheme, ...token] = credential.trim().split(" ");
  // A Basic password is too easy to guess from its hash.
  if (scheme.toLowerCase() === "basic") return undefined;
  return token.join(" ").trim() || scheme || undefined;
}

/** Decodes a JWT's claims. The signature is not checked. */
function claimsOf(token = ""): Json {
  const payload = token.split(".")[1];
  return payload ? parse(Buffer.from(payload, "base64url").toString()) : undefined;
}
