// The whole store: what needs attention, the totals, and the triggers.

import { ALL_LETTERS, href } from './address.js';
import { charts } from './chart.js';
import { h } from './dom.js';
import { age, bytes, count, duration, rate } from './format.js';
import { STORE, publishRate } from './history.js';
import { badge, code, empty, facts, link, more, quiet, section, title } from './parts.js';
import { attention } from './problems.js';
import { line } from './text.js';

const NOTICEABLE_AGE = 2000;

export class OverviewView {
  name = '';

  refresh() {}

  close() {}

  draw(overview) {
    const { totals, asOf, readAt, isStale } = overview;
    return [
      h('header', { class: 'title' },
        title('Overview'),
        !isStale && readAt - Date.parse(asOf) >= NOTICEABLE_AGE && quiet(`Gathered ${age(asOf, readAt)} ago, since the store is large`)),
      attention(overview),
      facts('card totals',
        ['Topics', count(totals.topics)],
        ['Publishing', rate(isStale ? undefined : publishRate(STORE))],
        ['Backlog', count(totals.backlog)],
        ['Dead letters', link(href(ALL_LETTERS), count(totals.deadLetters))],
        ['On disk', totals.diskBytes > 0 && bytes(totals.diskBytes)],
        ['Free space', totals.freeBytes >= 0 && bytes(totals.freeBytes)],
        ['Replica lag', totals.replicaLag !== undefined && duration(totals.replicaLag)]),
      totals.topics === 0
        ? empty('There are no topics yet. Publish from your service, or run ', code('brock topic publish --topic orders --data hello'), '.')
        : charts(STORE, [{ name: 'all', label: 'all subscriptions' }], overview),
      triggerList(overview),
    ];
  }
}

function triggerList({ triggers, triggerCount, tenant, isStale }) {
  return section('triggers', 'Triggers', null,
    triggers.length === 0
      ? empty('There are none. ', code('brock mqtrigger create'), ' binds a topic to a function.')
      : h('ul', { class: 'card rows' }, triggers.map((t) => trigger(t, tenant, isStale))),
    more(triggers.length, triggerCount, 'most urgent'));
}

function triggerBadges({ running, paused }) {
  if (!running) return [badge('stopped', 'bad'), paused && badge('paused')];
  return paused ? badge('paused') : badge('running', 'good');
}

function trigger(t, tenant, isStale) {
  // Topics on another back end are not in this store.
  const linked = (path, text = path) => path && (t.mqType === 'statestore' ? link(href(`${tenant}/${t.namespace}/${path}`), text) : text);
  return h('li', { key: `${t.namespace}/${t.name}` },
    h('div', { class: 'title' },
      h('h3', null, linked(`${t.topic}/${t.name}`, t.name)),
      !isStale && triggerBadges(t),
      h('span', { class: 'quiet' }, `${t.namespace} · `, linked(t.topic), ' → ', line(t.function))),
    t.error && h('p', { class: 'problem' }, line(t.error, 1000)),
    facts('figures',
      ['Delivered', count(t.delivered)],
      ['Retries', count(t.retries)],
      ['Failed', count(t.failed)],
      ['Responses', count(t.responses)],
      ['Responses dropped', t.responsesDropped > 0 && count(t.responsesDropped)],
      ['Max retries', count(t.maxRetries)],
      ['Back end', t.mqType !== 'statestore' && line(t.mqType)],
      ['Error topic', linked(t.errorTopic)],
      ['Response topic', linked(t.responseTopic)]));
}
