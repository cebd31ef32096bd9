// The whole store: totals, what needs attention, and the triggers.

import { charts } from './chart.js';
import { h } from './dom.js';
import { age, bytes, count, plural, rate, sum } from './format.js';
import { badge, lossBadges, stateBadges, urgency } from './health.js';
import { STORE, publishRate } from './history.js';
import { code, empty, facts, more, quiet, section } from './parts.js';
import { line } from './text.js';

const MAX_ROWS = 50;

export function overview({ topics, triggers, tenant, diskBytes, now }) {
  const subs = topics.flatMap((topic) => topic.subscriptions);
  return [
    h('h1', null, 'Overview'),
    facts('card totals',
      ['Topics', count(topics.length)],
      ['Publishing', rate(publishRate(STORE))],
      ['Backlog', count(sum(subs, 'backlog'))],
      ['Dead letters', count(sum(subs, 'deadLetters'))],
      ['On disk', bytes(diskBytes)]),
    topics.length === 0
      ? empty('There are no topics yet. Publish from your service, or run ', code('brock topic publish --topic orders --data hello'), '.')
      : [attention(topics, now), charts(STORE, [{ name: 'all', label: 'all subscriptions' }])],
    triggerList(triggers, tenant),
  ];
}

function attention(topics, now) {
  const items = topics.flatMap((topic) => [
    { topic, rank: topic.room === 0 ? Infinity : 0 },
    ...topic.subscriptions.map((sub) => ({ topic, sub, rank: urgency(sub, now) })),
  ]).filter((item) => item.rank > 0);
  const shown = items.toSorted((a, b) => b.rank - a.rank || 0).slice(0, MAX_ROWS);
  return section('attention', 'Needs attention', null,
    items.length === 0
      ? empty('Nothing. No subscription is behind or has dead letters.')
      : h('ul', { class: 'card rows' }, shown.map(({ topic, sub }) => (sub ? troubled(topic, sub, now) : full(topic)))),
    more(shown.length, items.length, 'most urgent'));
}

const full = ({ name }) =>
  h('li', { key: name },
    h('div', { class: 'title' }, h('a', { href: `#${name}` }, name), badge('full', 'bad')),
    quiet('It refuses publishes. Consume its backlog, or raise the limit in its retention. ',
      'A new subscription must start at the earliest message, or the backlog is discarded.'));

const troubled = ({ name }, sub, now) =>
  h('li', { key: `${name}/${sub.name}` },
    h('div', { class: 'title' },
      h('a', { href: `#${name}` }, `${sub.name} on ${name}`), stateBadges(sub, now), lossBadges(sub.deadLetters, sub.gap)),
    quiet(sub.why,
      sub.backlog > 0 && ` Its backlog is ${count(sub.backlog)}, and the oldest has waited ${age(sub.oldestUnacked, now)}.`,
      sub.gap > 0 && ` It lost ${plural(sub.gap, 'message')} to retention.`,
      sub.deadLetters > 0 && [' ', h('a', { href: `#${name}/${sub.name}` }, `See ${plural(sub.deadLetters, 'dead letter')}`)]));

function triggerList(triggers, tenant) {
  const shown = triggers.toSorted((a, b) => Boolean(b.error) - Boolean(a.error) || a.running - b.running).slice(0, MAX_ROWS);
  return section('triggers', 'Triggers', null,
    triggers.length === 0
      ? empty('There are none. ', code('brock mqtrigger create'), ' binds a topic to a function.')
      : h('ul', { class: 'card rows' }, shown.map((t) => trigger(t, tenant))),
    more(shown.length, triggers.length, 'most urgent'));
}

function triggerBadges({ running, paused }) {
  if (!running) return [badge('stopped', 'bad'), paused && badge('paused')];
  return paused ? badge('paused') : badge('running', 'good');
}

function trigger(t, tenant) {
  // Topics on another back end are not in this store.
  const link = (topic) => topic && (t.mqType === 'statestore' ? h('a', { href: `#${tenant}/${t.namespace}/${topic}` }, topic) : topic);
  return h('li', { key: `${t.namespace}/${t.name}` },
    h('div', { class: 'title' },
      h('h3', null, t.name),
      triggerBadges(t),
      h('span', { class: 'quiet' }, `${t.namespace} · `, link(t.topic), ' → ', line(t.function))),
    t.error && h('p', { class: 'problem' }, line(t.error, 1000)),
    facts('figures',
      ['Delivered', count(t.delivered)],
      ['Retries', count(t.retries)],
      ['Failed', count(t.failed)],
      ['Responses', count(t.responses)],
      ['Responses dropped', t.responsesDropped > 0 && count(t.responsesDropped)],
      ['Max retries', count(t.maxRetries)],
      ['Back end', t.mqType !== 'statestore' && line(t.mqType)],
      ['Error topic', link(t.errorTopic)],
      ['Response topic', link(t.responseTopic)]));
}
