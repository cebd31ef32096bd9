// What recent polls saw, as rates and backlogs over time.

import { sum } from './format.js';

export const SPAN = 300_000;
export const STORE = ''; // in place of a topic's name: all of them together
const RECENT = 5; // the samples behind a rate in a list
const SHORTEST_STEP = 500; // a rate over a shorter time would be mostly noise

// The store and the open topic have a whole span for their charts. The topics in the list have a few samples.
let charted = new Map();
let listed = new Map();
let interruptedAt = -Infinity; // the server's time of the last answer before polls were missed
let lastTime = -Infinity;

export const samplesOf = (name) => charted.get(name) ?? [];

// interrupt says that polls were missed, so that no line or rate is made up for that time.
export function interrupt() {
  interruptedAt = lastTime;
}

export function record({ totals, topics, open, time, asOf }) {
  lastTime = Date.parse(time);
  const store = { published: totals.published, subscriptions: [{ name: 'all', ...totals }] };
  charted = new Map([
    [STORE, extended(samplesOf(STORE), store, Date.parse(asOf))],
    ...(open ? [[open.name, extended(samplesOf(open.name), open, lastTime)]] : []),
  ]);
  listed = new Map(topics.map(({ name, published }) =>
    [name, extended(listed.get(name) ?? [], { published, subscriptions: [] }, Date.parse(asOf)).slice(-RECENT)]));
}

// extended adds nothing for about the same time. The server describes a large store less often than it is asked.
function extended(samples, topic, time) {
  if (Math.abs(time - samples.at(-1)?.time) < SHORTEST_STEP) return samples;
  const kept = samples.filter((s) => s.time < time && s.time >= time - SPAN);
  return [...kept, sample(topic, time, kept.at(-1)?.time > interruptedAt ? kept.at(-1) : undefined)];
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
  const recent = (name === STORE ? samplesOf(STORE) : listed.get(name) ?? []).slice(-RECENT);
  const known = recent.slice(recent.findLastIndex((s) => s.rate === undefined) + 1);
  return known.length ? sum(known, 'rate') / known.length : undefined;
}
