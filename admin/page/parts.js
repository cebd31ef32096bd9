// Pieces that several views share.

import { h } from './dom.js';
import { count } from './format.js';
import { line } from './text.js';

export const title = (...children) => h('h1', { tabindex: -1 }, ...children);

export const section = (id, heading, aside, ...children) =>
  h('section', { id, 'aria-labelledby': `${id}-title` },
    h('header', null, h('h2', { id: `${id}-title`, tabindex: -1 }, heading), aside),
    ...children);

export const quiet = (...children) => h('p', { class: 'quiet' }, ...children);

export const empty = (...children) => h('p', { class: 'card empty' }, ...children);

export const code = (text) => h('code', null, text);

export const badge = (text, tone = '') => h('span', { class: `badge ${tone}` }, text);

export const link = (href, ...children) => h('a', { href }, ...children);

export const errorText = (message) => line(message, 1000);

// sentence shows one from the server, in which commands stand between backticks.
export const sentence = (text) => text.split('`').map((part, i) => (i % 2 ? code(part) : part));

// A button that is off still takes the focus. A disabled one would drop it, and the keyboard's place with it.
export const button = (label, onclick, { off = false, ...props } = {}) =>
  h('button', { type: 'button', ...props, 'aria-disabled': off && 'true', onclick: off ? null : onclick }, label);

// facts takes [label, value] pairs, and leaves out those with no value.
export const facts = (kind, ...pairs) =>
  h('dl', { class: kind }, pairs.map(([label, value]) => value && h('div', { key: label }, h('dt', null, label), h('dd', null, value))));

// more says how much of a list was not drawn.
export const more = (shown, total, which) => shown < total && quiet(`Showing the ${shown} ${which} of ${count(total)}.`);
