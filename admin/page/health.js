// The badges that say what state something is in. The server judges the harm.

import { badge } from './parts.js';

// These are in the server's order, the worst first.
const HARMS = new Map([
  ['stopped', ['stopped', 'bad']],
  ['disk-full', ['disk full', 'bad']],
  ['topic-full', ['full', 'bad']],
  ['losing', ['may lose messages', 'bad']],
  ['stuck', ['stuck', 'bad']],
  ['unprotected', ['unprotected', 'bad']],
  ['behind', ['behind', 'warn']],
  ['refused', ['refused', 'warn']],
  ['strained', ['strained', 'warn']],
  ['paused', ['paused', 'warn']],
  ['dead', ['dead letters', 'warn']],
  ['retrying', ['retrying', 'warn']],
  ['gap', ['lost messages', 'warn']],
]);
const WORST_FIRST = [...HARMS.keys(), undefined];

const STATE_LABELS = { suspect: 'isolating a suspect', detached: 'no consumer', hung: 'handler hangs' };
const HEALTHY_STATES = ['idle', 'working'];

export const toneOf = (harm) => HARMS.get(harm)?.[1] ?? '';

export const harmBadge = (harm) => HARMS.has(harm) && badge(...HARMS.get(harm));

// worst keeps the subscriptions that most need attention, in the order that they had.
export function worst(subs, limit) {
  const rank = (sub) => WORST_FIRST.indexOf(sub.harm);
  const kept = new Set(subs.toSorted((a, b) => rank(a) - rank(b) || b.backlog - a.backlog).slice(0, limit));
  return subs.filter((sub) => kept.has(sub));
}

// stateBadges takes a subscription, or a problem that may be about one.
export function stateBadges({ state, harm }, { isStale }) {
  const label = STATE_LABELS[state] ?? state;
  if (isStale) return [harmBadge(harm), state && badge(`last seen: ${label}`)];
  return [harmBadge(harm), state && state !== harm && badge(label, HEALTHY_STATES.includes(state) && !harm ? 'good' : '')];
}
