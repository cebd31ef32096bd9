// The causes of the dead letters that a search finds. Choosing one narrows the search.

import { address, href } from './address.js';
import { h } from './dom.js';
import { count, plural } from './format.js';
import { link } from './parts.js';
import { line } from './text.js';

// causes shows the search's status until there is a survey. Its height is fixed, so that no row below moves under the pointer.
export function causes(survey, status, params) {
  const { path } = address();
  const choose = (group, ...children) => link(href(path, { ...params, group }), ...children);
  return h('div', { id: 'causes', class: 'card', role: 'group', 'aria-label': 'Causes' },
    status,
    params.group && h('p', null, 'Only the cause ', h('b', { class: 'mono' }, line(params.group)), ' · ', choose('', 'All causes')),
    !params.group && survey && h('p', { class: 'quiet' }, `${survey.others > 0 ? 'More than ' : ''}${plural(survey.groups.length, 'cause')}, the most common first`),
    !params.group && survey && h('ul', null,
      survey.groups.map((group) => h('li', { key: group.pattern },
        choose(group.pattern, h('b', null, count(group.count)), h('span', { class: 'mono' }, line(group.label))))),
      survey.others > 0 && h('li', null, h('span', { class: 'quiet' }, h('b', null, count(survey.others)), 'with other causes'))));
}
