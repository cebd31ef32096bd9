// What needs attention, in the server's order of harm.

import { href, lettersHref, subscriptionHref, subscriptionLettersHref } from './address.js';
import { h } from './dom.js';
import { plural } from './format.js';
import { stateBadges, toneOf } from './health.js';
import { empty, errorText, link, more, section, sentence } from './parts.js';

const STORE_WIDE = ['stopped', 'disk-full'];

export const hasStopped = ({ problems }) => problems[0]?.harm === 'stopped';

export const hasAlarm = ({ problems }) => STORE_WIDE.includes(problems[0]?.harm);

export function attention(overview) {
  const { problems, problemCount, isStale } = overview;
  return section('attention', isStale ? 'Needed attention when last seen' : 'Needs attention', null,
    problems.length === 0
      ? empty(isStale ? 'Nothing did then. What needs it now is not known.' : 'Nothing. Publishes are accepted, and no subscription is behind or has dead letters.')
      : rows(problems, overview),
    more(problems.length, problemCount, 'most harmful'));
}

// alarms has the problems that every other view starts with: those of the whole store, and a full topic's own.
export function alarms(overview, topic) {
  const shown = overview.problems.filter((p) => STORE_WIDE.includes(p.harm) || (p.harm === 'topic-full' && p.topic === topic));
  return shown.length > 0 && h('aside', { id: 'alarms', 'aria-label': 'Problems of the store' }, rows(shown, overview));
}

const rows = (problems, overview) => h('ul', { class: 'card rows' }, problems.map((p) => row(p, overview)));

function placeOf(p) {
  if (p.keptOn) return lettersHref(p);
  return p.subscription ? subscriptionHref(p.topic, p.subscription) : p.topic && href(p.topic);
}

function row(p, overview) {
  const place = placeOf(p);
  const isWaiting = p.subscription && ['losing', 'stuck', 'behind', 'retrying'].includes(p.harm);
  return h('li', { key: p.title, class: `harm-${toneOf(p.harm)}` },
    h('div', { class: 'title' }, h('h3', null, place ? link(place, p.title) : p.title), stateBadges(p, overview)),
    h('p', null, p.what),
    p.detail && h('p', { class: 'failure' }, errorText(p.detail)),
    h('p', { class: 'remedy' }, h('b', null, 'What to do: '), sentence(p.remedy)),
    (isWaiting || p.deadLetters > 0) && h('p', { class: 'tools' },
      isWaiting && link(place, 'See what it waits for'),
      p.deadLetters > 0 && h('a', { class: 'letters', href: p.keptOn ? place : subscriptionLettersHref(p.topic, p.subscription) }, `See ${plural(p.deadLetters, 'dead letter')}`)));
}
