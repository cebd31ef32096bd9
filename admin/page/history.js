// What recent polls saw, as rates and backlogs over time.

import { sum } from './format.js';

export const SPAN = 300_000;
export const STORE = ''; // in place of a topic's name: all of them together
const RECENT = 5; // the samples behind a rate in a list
const MAX_CHARTED = 200; // past this many topics, only the open one keeps a whole span

let histories = new Map();
let continuous = false;

export const samplesOf = (name) => histories.get(name) ?? [];

// interrupt says that polls were missed, so that no line or rate is made up for that time.
export function interrupt() {
  continuous = false;
}

export function record({ topics }, now, open) {
  const all = topics.flatMap((topic) => topic.subscriptions);
  const total = { name: 'all', delivered: sum(all, 'delivered'), backlog: sum(all, 'backlog') };
  const next = new Map();
  for (const topic of [{ name: STORE, published: sum(topics, 'published'), subscriptions: [total] }, ...topics]) {
    const charted = topics.length <= MAX_CHARTED || topic.name === open || topic.name === STORE;
    const samples = samplesOf(topic.name).filter((s) => s.time < now && s.time >= now - SPAN);
    samples.push(sample(topic, now, continuous ? samples.at(-1) : undefined));
    next.set(topic.name, charted ? samples : samples.slice(-RECENT));
  }
  histories = next;
  continuous = true;
}

function sample({ published, subscriptions }, time, last) {
  // A counter that falls was reset by a restart or a deletion, and gives no rate.
  const rate = (after, before) => (after >= before ? ((after - before) * 1000) / (time - last.time) : undefined);
  return {
    time,
    follows: Boolean(last),
    published,
    rate: rate(published, last?.published),
    subscriptions: new Map(subscriptions.map(({ name, delivered, backlog }) =>
      [name, { delivered, backlog, rate: rate(delivered, last?.subscriptions.get(name)?.delivered) }])),
  };
}

// publishRate averages the last few polls, so that it does not flicker.
export function publishRate(name) {
  const recent = samplesOf(name).slice(-RECENT);
  const known = recent.slice(recent.findLastIndex((s) => s.rate === undefined) + 1);
  return known.length ? sum(known, 'rate') / known.length : undefined;
}
