// Masks user data in error messages and arguments, before they leave the process.

import { cut, type Json, members, parse } from "./json.js";

const LONGEST_MESSAGE = 240;
const SHAPE_DEPTH = 4;
const SHAPE_KEYS = 32;
export const TYPES = ["<boolean>", "<number>", "<string>", "<array>", "<object>"];

// A letter or digit of any script. JavaScript's `\B` knows only ASCII.
const WORD = String.raw`[\p{L}\p{M}\p{N}_]`;
const VALUES = new RegExp(
  [
    String.raw`"(?:[^"\\]|\\.)*(?:"|$)`,
    `(?<!${WORD})'.*?(?:'(?!${WORD})|$)`,
    "`[^`]*(?:`|$)",
    "[“‘«][^”’»]*.?",
    String.raw`\{.*`,
    String.raw`(?:bearer|basic|password|secret|token|key)\s*[:=]\s*\S+`,
    String.raw`bearer\s+\S+`,
    String.raw`=\s*\S+`,
    // The lookahead after `::` changes no match. Without it a run of colons takes cubic time.
    String.raw`[^\s(\[]*(?:[0-9@/\\]|::(?![:.]*?::))[^\s,;)\]]*[^\s,;:.)\]]`,
    String.raw`\S*[0-9]`,
    "[A-Za-z+-]{25,}",
  ].join("|"),
  "gisu",
);
const FIELD_NAME = /^[A-Za-z_]{1,40}[0-9]?$/;
const ERROR_CODE = /^[\w.-]{0,48}$/;

/** The first line, with quoted values, numbers, addresses and tokens masked. */
export function text(message: Json): string {
  if (typeof message !== "string") return "";
  const line = message.trimStart().split("\n", 1)[0].trimEnd();
  const masked = cut(line, 4 * LONGEST_MESSAGE).replace(VALUES, "…");
  return Array.from(masked).slice(0, LONGEST_MESSAGE).join("");
}

/** A value's keys, with a type name in place of each value. A key may be user data too. */
export function shape(value: Json, depth = SHAPE_DEPTH): Json {
  if (value === null || TYPES.includes(value)) return value;
  if (Array.isArray(value)) {
    return depth ? value.slice(0, 1).map((item) => shape(item, depth - 1)) : "<array>";
  }
  if (typeof value !== "object" || !depth) return `<${typeof value}>`;
  const fields = members(value).slice(0, SHAPE_KEYS);
  return Object.fromEntries(
    fields.map(([key, member]) => [FIELD_NAME.test(key) ? key : "…", shape(member, depth - 1)]),
  );
}

/** The tool's own code in a failed result: from the structured part, or from JSON text. */
export function errorCode(result: Json): string | undefined {
  const bodies = [result.structuredContent, parse(result.content?.[0]?.text)];
  return bodies
    .flatMap((body) => [body?.error?.code, body?.code, body?.error_code])
    .filter((code) => typeof code === "string" || Number.isInteger(code))
    .map(String)
    .find((code) => ERROR_CODE.test(code));
}
