// The topics by namespace, with a filter.

import { byId, h, render, say } from './dom.js';
import { compact, count, namespaceOf, rate, shortName, sum } from './format.js';
import { badge, lossBadges, urgency } from './health.js';
import { publishRate } from './history.js';

const MAX_DRAWN = 200;

export function drawSidebar({ topics, now }, open) {
  const words = byId('filter').value.toLowerCase().split(/\s+/);
  const matches = topics.filter((topic) => words.every((word) => topic.name.toLowerCase().includes(word)));
  const shown = matches.filter((topic, i) => i < MAX_DRAWN || topic.name === open);

  byId('overview-link').ariaCurrent = open ? null : 'page';
  render(byId('topics'), Array.from(Map.groupBy(shown, (topic) => namespaceOf(topic.name)), ([namespace, members]) =>
    h('section', { key: namespace }, h('h2', null, namespace), members.map((topic) => link(topic, open, now)))));

  let note = '';
  if (topics.length === 0) note = 'No topics yet.';
  else if (matches.length === 0) note = 'No topic matches. Try fewer letters.';
  else if (shown.length < matches.length) note = `Showing ${count(shown.length)} of ${count(matches.length)}. Filter to find the rest.`;
  say('topics-note', note);
}

function link({ name, room, holdsDeadLetters, subscriptions: subs }, open, now) {
  const backlog = sum(subs, 'backlog');
  const perSecond = publishRate(name);
  return h('a', { key: name, class: 'topic-link', href: `#${name}`, title: name, 'aria-current': name === open && 'page' },
    h('span', { class: holdsDeadLetters ? 'name quiet' : 'name' }, shortName(name)),
    h('span', { class: 'quiet' }, perSecond > 0 && rate(perSecond)),
    h('span', { class: 'badges' },
      backlog > 0 && badge(`backlog ${compact(backlog)}`, subs.some((sub) => sub.backlog > 0 && urgency(sub, now)) ? 'warn' : ''),
      lossBadges(sum(subs, 'deadLetters'), sum(subs, 'gap')),
      room === 0 && badge('full', 'bad')));
}
