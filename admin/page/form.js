// The form that searches messages or dead letters. What it asks for is kept in the address.

import { search, withoutEmpty } from './address.js';
import { h } from './dom.js';
import { button } from './parts.js';

// searchForm takes its fields as [name, label, placeholder]. kept has the parameters that a search leaves as they are.
// again is called for a search that is the same as the last.
export function searchForm({ label, fields, params, kept = {}, clearLabel, again }) {
  const onsubmit = (event) => {
    event.preventDefault();
    if (!search({ ...kept, ...Object.fromEntries(new FormData(event.target)) })) again();
  };
  const field = ([name, text, placeholder]) => h('div', { class: 'field' },
    h('label', null, text, h('input', { name, type: 'search', entered: params[name] ?? '', placeholder, autocomplete: 'off', spellcheck: 'false', dir: 'auto' })),
    name === 'key' && h('label', { class: 'option' }, h('input', { name: 'exact', type: 'checkbox', ticked: Boolean(params.exact) }), 'Whole key'));
  const isSearching = fields.some(([name]) => params[name]);
  return h('form', { class: 'search', role: 'search', 'aria-label': label, onsubmit },
    fields.map(field),
    h('div', { class: 'tools' },
      h('button', null, 'Search'),
      isSearching && button(clearLabel, () => search(kept), { class: 'clear' })));
}

// searchOf turns the address's parameters into the API's.
export const searchOf = ({ key, exact, payload }) => withoutEmpty({ [exact ? 'key' : 'keyContains']: key, payload });
