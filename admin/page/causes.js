// The causes of the dead letters that a search finds. Choosing one narrows the search.

import { address, href } from './address.js';
import { h } from './dom.js';
import { count } from './format.js';
import { link } from './parts.js';
import { line } from './text.js';

export function causes(survey, params) {
  const { path } = address();
  if (params.group) {
    return h('p', { id: 'causes' }, 'Only the cause ', h('b', { class: 'mono' }, line(params.group)), ' · ', link(href(path, { ...params, group: '' }), 'All causes'));
  }
  return survey?.groups.length > 0 && h('ul', { id: 'causes', class: 'card', 'aria-label': 'Causes' },
    survey.groups.map((group) => h('li', { key: group.pattern },
      link(href(path, { ...params, group: group.pattern }), h('b', null, count(group.count)), h('span', { class: 'mono' }, line(group.label))))),
    survey.others > 0 && h('li', null, h('span', { class: 'quiet' }, h('b', null, count(survey.others)), 'with other causes')));
}
