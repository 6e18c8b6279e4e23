// Converts between bytes and the text that carries them in JSON.

export const fromBase64 = (text) =>
  Uint8Array.from(atob(text.replace(/\s/g, "")), (character) => character.charCodeAt(0));

export const toBase64 = (bytes) =>
  btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));

/** Returns the bytes as text, with any BOM, or null if they are not UTF-8. */
export function textOf(bytes) {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return null;
  }
}
