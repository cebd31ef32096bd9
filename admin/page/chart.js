// Line charts. The plot stretches to its box and the labels are HTML, so nothing is measured.

import { h } from './dom.js';
import { compact, count, duration, rate, utc } from './format.js';
import { SPAN, samplesOf } from './history.js';

export const MAX_SERIES = 5; // style.css has a colour for each, and one for what is published
const SPANS = [30_000, 60_000, 120_000, 180_000, SPAN];
const SIZE = 1000;

// charts draws a topic's rates and backlogs, for subscriptions given as {name, label}.
export function charts(topic, subscriptions, { isStale }) {
  const samples = samplesOf(topic);
  const series = (field) => subscriptions.map(({ name, label = name }, i) =>
    ({ label, colour: i + 1, value: (sample) => sample.subscriptions.get(name)?.[field] }));
  const published = { label: 'published', colour: 0, value: (sample) => sample.rate };
  return h('div', { class: 'charts' },
    chart('Published and delivered, per second', samples, [published, ...series('rate')], rate, isStale),
    chart('Backlog', samples, series('backlog'), count, isStale));
}

function chart(title, samples, series, format, isStale) {
  const last = samples.at(-1);
  const span = SPANS.find((s) => s >= last.time - samples[0].time) ?? SPAN;
  const top = ceiling(Math.max(0, ...series.flatMap((s) => samples.map((sample) => s.value(sample) ?? 0))));
  const place = (time, value) => `${(SIZE * (1 - (last.time - time) / span)).toFixed(1)} ${(SIZE * (1 - value / top)).toFixed(1)}`;
  const labels = (axis, ...texts) => h('div', { class: axis, 'aria-hidden': 'true' }, texts.map((text) => h('span', null, text)));

  return h('figure', { class: 'card chart' },
    h('figcaption', null, title),
    labels('y', compact(top), compact(top / 2), '0'),
    h('svg', { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': `${title}, over the last ${duration(span)}` },
      h('path', { class: 'grid', d: [0, SIZE / 2, SIZE].map((y) => `M0 ${y}H${SIZE}`).join('') }),
      series.map((s) => h('path', { key: s.label + s.colour, class: `series c${s.colour}`, d: path(samples, s.value, place) }))),
    labels('x', `${duration(span)} ${isStale ? 'earlier' : 'ago'}`, isStale ? utc(last.time) : 'now'),
    h('ul', { class: 'legend' },
      series.length === 0 && h('li', null, 'A backlog needs a subscription.'),
      series.map((s) => h('li', { class: `c${s.colour}` }, s.label, ' ', h('b', null, isStale || s.value(last) === undefined ? '–' : format(s.value(last)))))));
}

// path lifts the pen where a value is unknown or polls were missed.
function path(samples, valueOf, place) {
  return samples.map((sample, i) => {
    const value = valueOf(sample);
    if (value === undefined) return '';
    const joined = i > 0 && sample.follows && valueOf(samples[i - 1]) !== undefined;
    return joined ? `L${place(sample.time, value)}` : `M${place(sample.time, value)}h0`;
  }).join('');
}

// ceiling is a round number, at least max, whose half is whole.
function ceiling(max) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(max, 1)));
  return [2, 4, 6, 8, 10].map((step) => step * unit).find((top) => top >= max);
}
