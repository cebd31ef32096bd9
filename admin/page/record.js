// One message: a line that opens to show all of it.

import { h } from './dom.js';
import { age, bytes, count } from './format.js';
import { badge } from './health.js';
import { facts, more, quiet } from './parts.js';
import { block, isJSON, json, line } from './text.js';

export const VIEW = { json: true, cut: 16 * 1024 };
const MAX_PROPERTIES = 100;

export const idOf = ({ partition, seq }) => `${partition}:${seq}`;

export const preview = (r) => (r.tombstone ? badge('tombstone', 'warn') : r.size === 0 && !r.json ? badge('empty') : line(r.json ?? r.payload));

// opened is the set of the list's open IDs. What is closed is not drawn, since a payload is many elements.
export function recordRow(r, { id, gist, extra = [], opened, now, redraw }) {
  const open = opened.has(idOf(r));
  const ontoggle = ({ target }) => {
    opened[target.open ? 'add' : 'delete'](idOf(r));
    redraw();
  };
  return h('details', { open, ontoggle },
    h('summary', null,
      h('span', { class: 'id' }, id),
      h('span', { class: 'key' }, r.key ? line(r.key) : h('span', { class: 'quiet' }, 'no key')),
      h('span', { class: 'gist' }, gist),
      h('time', { class: 'quiet', datetime: r.publishTime }, `${age(r.publishTime, now)} ago`)),
    open && details(r, extra));
}

function details(r, extra) {
  // The properties that dead-lettering adds are in extra already.
  const properties = (r.properties ?? []).filter(({ name }) => !(r.originId && name.startsWith?.('brock.dlq.')));
  const shown = properties.slice(0, MAX_PROPERTIES);
  return h('div', { class: 'record' },
    h('div', null,
      payload(r),
      r.cut && quiet('Cut short. ', h('code', null, 'brock topic export'), ' gives all of it.')),
    facts('fields',
      ...extra,
      ['Key', r.key && line(r.key, Infinity)],
      ['Type', r.contentType && line(r.contentType)],
      ['Schema', r.schemaVersion ? `Avro, version ${count(r.schemaVersion)}` : r.json && 'Avro'],
      ['Size', !r.tombstone && bytes(r.size)],
      [r.originId ? 'Failed' : 'Published', r.publishTime],
      ['Event time', r.eventTime],
      ['Producer', r.producer && line(r.producer)],
      ['Properties', shown.length > 0 && [
        shown.map(({ name, value }) => h('div', { class: 'mono' }, line(name, 1000), ' = ', line(value, 4000))),
        more(shown.length, properties.length, 'first'),
      ]]));
}

function payload(r) {
  if (r.tombstone) return quiet('A tombstone has no payload. On a compacted topic it deletes its key.');
  if (r.size === 0 && !r.json) return quiet('The payload is empty.');
  const plainJSON = typeof r.payload === 'string' && (r.cut ? /json/i.test(r.contentType) : isJSON(r.payload));
  return h('pre', { class: 'payload', tabindex: 0 }, r.json || plainJSON ? json(r.json ?? r.payload) : block(r.payload));
}
