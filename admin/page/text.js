// Users' bytes, shown so that they cannot hide anything or rearrange the page.

import { h } from './dom.js';

const INVISIBLE = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}]+)/u;
const INVISIBLE_IN_BLOCK = /((?:(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])+)/u;
const NAMES = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };
const JSON_TOKEN = /"(?:[^"\\]|\\.?)*"?|\{\}|\[\]|[{}[\],:]|[^ \t\r\n{}[\],:"]+/gs;
const MAX_INDENT = 24;

const nameOf = (c) => NAMES[c] ?? `U+${c.codePointAt(0).toString(16).toUpperCase().padStart(4, '0')}`;

const reveal = (string, pattern) =>
  string.split(pattern).map((part, i) => (i % 2 ? h('span', { class: 'escape' }, Array.from(part, nameOf).join(' ')) : part));

function show(value, pattern, limit) {
  const string = value.base64 ?? value;
  return h('bdi', { dir: 'ltr' },
    value.base64 !== undefined && [h('span', { class: 'badge' }, 'base64'), ' '],
    reveal(string.slice(0, limit), pattern),
    string.length > limit && '…');
}

// line and block take the API's Text: a string, or {base64} for other bytes.
export const line = (value, limit = 200) => show(value, INVISIBLE, limit);
export const block = (value) => show(value, INVISIBLE_IN_BLOCK, Infinity);

export function isJSON(string) {
  try {
    JSON.parse(string);
    return true;
  } catch {
    return false;
  }
}

// json indents token by token, since parsing would round long numbers. The source may be cut short.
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
    return h('bdi', { class: `json-${kind}`, dir: 'ltr' }, reveal(token, INVISIBLE));
  }));
}
