// The topics by namespace. The server applies the filter.

import { ALL_LETTERS, href, subscriptionHref } from './address.js';
import { byId, h, render, renderKeepingFocus } from './dom.js';
import { compact, count, namespaceOf, rate, shortName } from './format.js';
import { harmBadge } from './health.js';
import { publishRate } from './history.js';
import { badge } from './parts.js';

export function drawSidebar(overview, { path, topic: open }) {
  const { topics, totals } = overview;
  byId('overview-link').ariaCurrent = path === '' ? 'page' : null;
  byId('letters-link').ariaCurrent = path === ALL_LETTERS ? 'page' : null;
  render(byId('letters-link'), h('span', null, 'Dead letters'), totals.deadLetters > 0 && badge(compact(totals.deadLetters), 'warn'));
  renderKeepingFocus(byId('topics'), Array.from(Map.groupBy(topics, (topic) => namespaceOf(topic.name)), ([namespace, members]) =>
    h('section', { key: namespace }, h('h2', { tabindex: -1 }, namespace), members.map((topic) => entry(topic, open, overview)))));
  render(byId('topics-note'), note(overview));
}

function note({ topics, matchCount, totals }) {
  if (totals.topics === 0) return 'No topics yet.';
  if (matchCount === 0) return 'No topic or subscription matches. Try fewer letters.';
  return topics.length < matchCount && `Showing ${count(topics.length)} of ${count(matchCount)}. Filter to find the rest.`;
}

function entry({ name, backlog, deadLetters, holdsDeadLetters, harm, subscriptions = [] }, open, { isStale }) {
  const perSecond = publishRate(name);
  return h('div', { key: name },
    h('a', { class: 'topic-link', href: href(name), title: name, 'aria-current': name === open && 'page' },
      h('span', { class: holdsDeadLetters ? 'name quiet' : 'name' }, shortName(name)),
      h('span', { class: 'quiet' }, perSecond > 0 && !isStale && rate(perSecond)),
      h('span', { class: 'badges' },
        harm !== 'dead' && harmBadge(harm),
        backlog > 0 && badge(`backlog ${compact(backlog)}`),
        deadLetters > 0 && badge(`${compact(deadLetters)} dead`, 'warn'))),
    subscriptions.map((sub) => h('a', { key: sub, class: 'subscription-link', href: subscriptionHref(name, sub) }, sub)));
}
