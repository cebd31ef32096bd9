// One message: a row that opens to show all of it.

import { h } from './dom.js';
import { age, bytes, count } from './format.js';
import { badge, code, facts, more, quiet } from './parts.js';
import { block, isJSON, json, line } from './text.js';

export const VIEW = { json: true, cut: 16 * 1024 };
const MAX_PROPERTIES = 100;
const LONG_KEY = 36; // a longer one gets the width of its row
const MAX_KEY_IN_ROW = 500; // an open row shows all of a key

export function preview(r) {
  if (r.tombstone) return badge('tombstone', 'warn');
  return r.size === 0 && !r.json ? badge('empty') : line(r.json ?? r.payload);
}

export const ago = (time, now) => h('time', { class: 'quiet', datetime: time, title: time }, `${age(time, now)} ago`);

// A RowList remembers which rows are open. What is closed is not drawn, since a payload is many elements.
export class RowList {
  opened = new Set();
  #redraw;

  constructor(redraw) {
    this.#redraw = redraw;
  }

  // isInUse reports whether someone is reading the list in a section, so that it should hold still.
  isInUse(sectionID) {
    const list = document.querySelector(`#${sectionID} .records`);
    const selection = getSelection();
    return Boolean(list) && (list.matches(':has([open], :focus-visible)') ||
      (matchMedia('(hover: hover)').matches && list.matches(':hover')) ||
      (!selection.isCollapsed && selection.containsNode(list, true)));
  }

  // row takes what identifies it in the list, and the parts of its summary. extra gives more [label, value] pairs.
  row(r, { key, id, gist, when, extra = () => [] }) {
    const open = this.opened.has(key);
    const ontoggle = ({ target }) => {
      this.opened[target.open ? 'add' : 'delete'](key);
      this.#redraw();
    };
    return h('details', { open, ontoggle },
      h('summary', null,
        h('span', { class: 'id' }, id),
        h('span', { class: (r.key?.base64 ?? r.key)?.length > LONG_KEY ? 'key long' : 'key' }, r.key ? line(r.key, MAX_KEY_IN_ROW) : h('span', { class: 'quiet' }, 'no key')),
        h('span', { class: 'gist' }, gist),
        when),
      open && details(r, extra()));
  }
}

function details(r, extra) {
  // The properties that dead-lettering adds are in extra already.
  const properties = (r.properties ?? []).filter(({ name }) => !(r.originId && name.startsWith?.('brock.dlq.')));
  const shown = properties.slice(0, MAX_PROPERTIES);
  return h('div', { class: 'record' },
    h('div', null,
      payload(r),
      r.cut && quiet('Cut short. ', code('brock topic export'), ' gives all of it.')),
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
  // Only what is JSON as a whole is laid out anew, whatever its content type claims.
  const isPlainJSON = typeof r.payload === 'string' && (r.cut ? r.cutJson : isJSON(r.payload));
  return h('pre', { class: 'payload', tabindex: 0, role: 'group', 'aria-label': 'Payload' },
    r.json || isPlainJSON ? json(r.json ?? r.payload) : block(r.payload));
}
