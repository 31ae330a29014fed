// Reads JSON of any shape without failing, and writes it as the tap does.

import { createHash } from "node:crypto";

/** A value from the wire. The SDK's two versions name their types differently. */
export type Json = any;

const LONGEST_TEXT = 256;

export function isObject(value: Json): boolean {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** An object's members. Any other value has none. */
export function members(value: Json): [string, Json][] {
  return isObject(value) ? Object.entries(value) : [];
}

/** The longest start of a text that fits in this many bytes of UTF-8. */
export function cut(text: string, mostBytes: number): string {
  if (3 * text.length <= mostBytes) return text;
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(mostBytes)).read);
}

/** The first of these that is a string or a number, as text that a span can hold. */
export function short(...values: Json[]): string | undefined {
  const value = values.find((it) => typeof it === "string" || typeof it === "number");
  return value === undefined ? undefined : cut(`${value}`, LONGEST_TEXT);
}

/** Orders texts by code point, as the tap does. `<` would order them by UTF-16 unit. */
export function byCodePoint(one: string, other: string): number {
  let index = 0;
  while (index < one.length && one[index] === other[index]) index++;
  return (one.codePointAt(index) ?? -1) - (other.codePointAt(index) ?? -1);
}

/** JSON with sorted keys. An object cannot hold that order, since it puts integer keys first. */
export function canonical(value: Json): string {
  if (Array.isArray(value)) return `[${value.map(canonical).join()}]`;
  if (!isObject(value)) return JSON.stringify(value ?? null);
  const keys = Object.keys(value).filter((key) => value[key] !== undefined);
  const member = (key: string): string => `${JSON.stringify(key)}:${canonical(value[key])}`;
  return `{${keys.toSorted(byCodePoint).map(member).join()}}`;
}

/** The length of a result on the wire. */
export function sizeOf(result: Json): number | undefined {
  return result == null ? undefined : Buffer.byteLength(JSON.stringify(result));
}

/** Parses a text, or returns `undefined` if it is not JSON. */
export function parse(text: string): Json {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The first 16 bytes of a text's SHA-256, in hexadecimal. */
export function digest(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 32);
}
