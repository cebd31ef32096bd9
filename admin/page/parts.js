// Pieces that several views share.

import { h } from './dom.js';
import { count } from './format.js';

export const section = (id, title, aside, ...children) =>
  h('section', { id, 'aria-labelledby': `${id}-title` },
    h('header', null, h('h2', { id: `${id}-title` }, title), aside),
    ...children);

export const quiet = (...children) => h('p', { class: 'quiet' }, ...children);

export const empty = (...children) => h('p', { class: 'card empty' }, ...children);

export const code = (text) => h('code', null, text);

// facts takes [label, value] pairs, and leaves out those with no value.
export const facts = (kind, ...pairs) =>
  h('dl', { class: kind }, pairs.map(([label, value]) => value && h('div', null, h('dt', null, label), h('dd', null, value))));

// more says how much of a list was not drawn.
export const more = (shown, total, which) => shown < total && quiet(`Showing the ${shown} ${which} of ${count(total)}.`);
