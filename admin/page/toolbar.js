// The bar above a page of dead letters. It stays in view, and says how many letters each action would touch.

import { h } from './dom.js';
import { count } from './format.js';
import { button } from './parts.js';
import { discard, redrive } from './settle.js';

// toolbar takes the letters on the page, and the survey of all that match the filter, if that is ready.
export function toolbar(selection, { letters, survey, filter, isOff, redraw, settle }) {
  const { size, redrivable } = selection;
  const here = letters.filter((letter) => selection.has(letter)).length;
  const change = (edit) => (event) => {
    edit(event.target.checked);
    redraw();
  };
  const tickPage = (isTicked) => (isTicked ? letters.forEach((letter) => selection.set(letter, true)) : selection.clear());
  const counted = (n) => (size > 0 ? ` ${count(n)}` : '');
  return h('div', { class: 'tools toolbar' },
    h('label', null,
      h('input', {
        id: 'select-all', type: 'checkbox', checked: here === letters.length, indeterminate: here < letters.length && size > 0,
        onchange: change(tickPage),
      }),
      size > 0 ? `${count(size)} selected` : 'Select this page'),
    size > here && h('span', { class: 'quiet' }, `${count(size - here)} on other pages`),
    survey?.count > letters.length && (selection.hasAllMatching
      ? button('Select none', change(() => selection.clear()), { id: 'select-rest', class: 'link' })
      : button(`Select all ${count(survey.count)}`, change(() => selection.selectMatching(filter, survey)), { id: 'select-rest', class: 'link' })),
    h('span', { class: 'tools verbs' },
      button(`Redrive${counted(redrivable)}`, () => settle(redrive), { id: 'redrive', class: 'primary', off: redrivable === 0 || isOff }),
      button(`Discard${counted(size)}…`, () => settle(discard), { id: 'discard', off: size === 0 || isOff })));
}
