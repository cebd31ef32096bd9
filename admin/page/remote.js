// A subscription's consumers in other processes.

import { h } from './dom.js';
import { age, count } from './format.js';
import { badge, code, more, quiet, section } from './parts.js';
import { line } from './text.js';

export function remoteConsumers({ remote = [], remoteCount }, overview) {
  return remote.length > 0 && section('remote', 'Remote consumers', quiet(`${count(remoteCount)}, oldest first`),
    h('ul', { class: 'card rows' }, remote.map((consumer) => h('li', { key: `${consumer.address} ${consumer.since}` },
      h('p', null,
        consumer.name && [line(consumer.name, 300), ' at '],
        code(line(consumer.address)), ' ', badge(consumer.protocol), ' ',
        consumer.token ? ['token ', h('b', null, line(consumer.token, 300))] : 'no token',
        h('span', { class: 'quiet' }, ` · attached ${age(consumer.since, overview.now)} ago`))))),
    more(remote.length, remoteCount, 'oldest'));
}
