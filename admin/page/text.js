// Users' bytes, shown so that they cannot hide anything or rearrange the page.

import { h } from './dom.js';

// A joiner is part of the spelling in Persian, the Indic scripts and emoji. Elsewhere it could only disguise a text.
const TAKES_JOINER = String.raw`[[\p{L}\p{M}\p{So}\p{Sk}]--[\p{ASCII}\p{sc=Latin}\p{sc=Greek}\p{sc=Cyrillic}\p{sc=Han}]]`;
const RIGHT_TO_LEFT = String.raw`[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]`;
const DIRECTION_MARK = String.raw`[\u200e\u200f\u061c]`;
const PART_OF_WRITING = [
  String.raw`(?<=${TAKES_JOINER})[\u200c\u200d]`,
  String.raw`(?<=${RIGHT_TO_LEFT}.{0,2})${DIRECTION_MARK}`,
  String.raw`${DIRECTION_MARK}(?=.{0,2}${RIGHT_TO_LEFT})`,
  String.raw`[\u0600-\u0605\u06dd]`, // Arabic's number signs, which can be seen
].join('|');

const invisibleBut = (kept) => new RegExp(String.raw`((?:(?=[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}])(?!${kept})[\s\S])+)`, 'v');
const INVISIBLE = invisibleBut(PART_OF_WRITING);
const INVISIBLE_IN_BLOCK = invisibleBut(String.raw`${PART_OF_WRITING}|[\n\t]`);

// This matches one well-formed UTF-8 sequence of several bytes, or else one byte that is not ASCII.
const BEYOND_ASCII = new RegExp([
  String.raw`[\xc2-\xdf][\x80-\xbf]`,
  String.raw`(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf])[\x80-\xbf]`,
  String.raw`(?:\xf0[\x90-\xbf]|\xf4[\x80-\x8f]|[\xf1-\xf3][\x80-\xbf])[\x80-\xbf]{2}`,
  String.raw`[\x80-\xff]`,
].join('|'), 'g');
// A byte that is not UTF-8 is kept as this plus its value. That is half of a surrogate pair, which no real text has.
const BAD_BYTE = 0xdc00;
const NOT_TEXT = /(?![\n\r\t])[\p{Cc}\p{Cs}]/gu;
const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });

const NAMES = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };
const JSON_TOKEN = /"(?:[^"\\]|\\.?)*"?|\{\}|\[\]|[{}[\],:]|[^ \t\r\n{}[\],:"]+/gs;
const MAX_INDENT = 24;

function nameOf(c) {
  const code = c.codePointAt(0);
  const hex = (n, digits) => n.toString(16).toUpperCase().padStart(digits, '0');
  if (code >= BAD_BYTE && code <= BAD_BYTE + 0xff) return `\\x${hex(code - BAD_BYTE, 2)}`;
  return NAMES[c] ?? `U+${hex(code, 4)}`;
}

const reveal = (string, pattern) =>
  string.split(pattern).map((part, i) => (i % 2 ? h('bdi', { class: 'escape', dir: 'ltr' }, Array.from(part, nameOf).join(' ')) : part));

// asText returns bytes as a string with the bad ones marked, or null if too many are bad for it to be text.
function asText(base64) {
  const string = atob(base64).replace(BEYOND_ASCII, (bytes) => (bytes.length === 1
    ? String.fromCharCode(BAD_BYTE + bytes.charCodeAt(0))
    : utf8.decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)))));
  const odd = string.match(NOT_TEXT)?.length ?? 0;
  return odd <= Math.max(2, string.length / 4) ? string : null;
}

function show(value, pattern, limit, kind) {
  const text = value.base64 === undefined ? value : asText(value.base64);
  const string = text ?? value.base64;
  // A cut must not split a surrogate pair.
  const end = string.codePointAt(limit - 1) > 0xffff ? limit - 1 : limit;
  return h('bdi', { class: kind, dir: 'auto' },
    text === null && [h('span', { class: 'badge' }, 'base64'), ' '],
    reveal(string.slice(0, end), pattern),
    string.length > limit && '…');
}

// line and block take the API's Text: a string, or {base64} for other bytes.
export const line = (value, limit = 200) => show(value, INVISIBLE, limit, 'line');
export const block = (value) => show(value, INVISIBLE_IN_BLOCK, Infinity, 'block');

export function isJSON(string) {
  try {
    JSON.parse(string);
    return true;
  } catch {
    return false;
  }
}

// json indents token by token, since parsing would round long numbers. The source is JSON, or the start of some.
export function json(source) {
  let depth = 0;
  const newline = () => `\n${'  '.repeat(Math.max(Math.min(depth, MAX_INDENT), 0))}`;
  return h('bdi', { dir: 'ltr' }, (source.match(JSON_TOKEN) ?? []).map((token, i, tokens) => {
    switch (token) {
      case '{': case '[': depth++; return token + newline();
      case '}': case ']': depth--; return newline() + token;
      case ',': return token + newline();
      case ':': return ': ';
    }
    const kind = tokens[i + 1] === ':' ? 'name' : token[0] === '"' ? 'string' : 'literal';
    return h('bdi', { class: `json-${kind}`, dir: 'auto' }, reveal(token, INVISIBLE));
  }));
}
