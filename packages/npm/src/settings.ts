// The options of `instrument`.

import { cut, digest, isObject, type Json } from "./json.js";
import { TYPES } from "./mask.js";

const LONGEST_KEPT_VALUE = 200;

export interface Options {
  /** The caller's user id, where no token gives one, as on stdio. */
  user?: string;
  /** The caller's tenant id, where no token gives one. */
  tenant?: string;
  /** The token's claim that holds the user id, in place of `sub`. */
  userClaim?: string;
  /** The claim that holds the tenant id, in place of `tenant_id`, `tenant`, `tid` or `org_id`. */
  tenantClaim?: string;
  /** An HTTP header that holds the user id. It takes precedence over the claim. */
  userHeader?: string;
  /** An HTTP header that holds the tenant id. It takes precedence over the claim. */
  tenantHeader?: string;
  /** Tool arguments that ask for a dry run, in addition to `dry_run`. */
  dryRunArguments?: readonly string[];
  /** Arguments whose values are sent for the write audit, each as in `void_invoice:invoice_id`. */
  keepArguments?: readonly string[];
}

/** One argument of one tool, whose value goes into the span for the write audit. */
class KeptArgument {
  readonly tool: string;
  readonly path: string;

  /** Reads `void_invoice:invoice_id` or `refund:order.id`. */
  constructor(text: string) {
    const colon = text.lastIndexOf(":");
    this.tool = text.slice(0, Math.max(colon, 0)).trim();
    this.path = text.slice(colon + 1).trim();
    if (!this.tool || !this.path || /[*,]/.test(text)) {
      throw new TypeError(
        `\`${text}\` does not name one argument of one tool; write it as in void_invoice:invoice_id`,
      );
    }
  }

  /** The value as text. An object is never kept, since it has arguments that nobody named. */
  valueIn(given: Json): string | undefined {
    const member = (value: Json, name: string): Json => (isObject(value) ? value[name] : undefined);
    const isScalar = (item: Json): boolean =>
      ["string", "number", "boolean"].includes(typeof item) && !TYPES.includes(item);
    const text = [this.path.split(".").reduce(member, given)].flat().filter(isScalar).join(", ");
    const start = cut(text, LONGEST_KEPT_VALUE);
    return (start === text ? text : `${start}…`) || undefined;
  }
}

export class Settings {
  readonly keptArguments: KeptArgument[];

  constructor(readonly options: Options) {
    // Plain JavaScript may pass one name in place of a list.
    this.keptArguments = [options.keepArguments ?? []].flat().map((it) => new KeptArgument(it));
  }

  /** A hash with a secret prefix, so that a reader of the spans cannot check a guess. */
  hash(text: string): string {
    return digest((process.env.UPTAKE_HASH_KEY ?? "") + text);
  }

  isDryRunName(name: string): boolean {
    const letters = name.replace(/[_-]/g, "").toLowerCase();
    return letters === "dryrun" || [this.options.dryRunArguments].flat().includes(name);
  }
}
