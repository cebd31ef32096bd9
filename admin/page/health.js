// Which subscriptions need attention, and the badges that say so.

import { h } from './dom.js';
import { compact } from './format.js';

const BEHIND = 60_000; // a message that has waited this long is worth a look
const TONES = { idle: 'good', working: 'good', paused: '', throttled: 'good', snoozed: 'good', retrying: 'warn', suspect: 'warn', blocked: 'bad', stalled: 'bad' };

export const badge = (text, tone = '') => h('span', { class: `badge ${tone}` }, text);

// A paused subscription's messages wait because someone has asked for that.
export const isBehind = (sub, now) => !sub.paused && now - Date.parse(sub.oldestUnacked) >= BEHIND;

const toneOf = (sub) => TONES[sub.state] ?? (sub.backlog > 0 ? 'warn' : '');

// urgency is 0 for a subscription that needs nothing.
export function urgency(sub, now) {
  const signs = [sub.gap > 0, isBehind(sub, now), toneOf(sub) === 'warn', sub.deadLetters > 0, toneOf(sub) === 'bad'];
  return signs.lastIndexOf(true) + 1;
}

// worst keeps the subscriptions that most need attention, in the order that they had.
export function worst(subs, limit, now) {
  const kept = new Set(subs.toSorted((a, b) => urgency(b, now) - urgency(a, now) || b.backlog - a.backlog).slice(0, limit));
  return subs.filter((sub) => kept.has(sub));
}

export const stateBadges = (sub, now) => [badge(sub.state, toneOf(sub)), isBehind(sub, now) && badge('behind', 'warn')];

export const lossBadges = (deadLetters, gap) => [
  deadLetters > 0 && badge(`${compact(deadLetters)} dead`, 'bad'),
  gap > 0 && badge(`gap ${compact(gap)}`, 'bad'),
];
