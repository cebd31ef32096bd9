// The messages that a subscription waits for, and the keys that they hold back.

import { cannotAct } from './actions.js';
import { href } from './address.js';
import { h } from './dom.js';
import { age, count, duration, idText, plural } from './format.js';
import { badge, button, link, quiet, section } from './parts.js';
import { Reading, streamed } from './reading.js';
import { RowList, VIEW, ago, preview } from './record.js';
import { skip } from './seek.js';

const LIMIT = 20;
const ORDERED_MODES = ['exclusive', 'failover'];

export class HoldupList {
  #reading;
  #rows;

  constructor(redraw) {
    this.#reading = new Reading(redraw);
    this.#rows = new RowList(redraw);
  }

  refresh(topic, sub) {
    if (sub.backlog === 0) return this.#reading.reset();
    const version = [sub.state, sub.backlog, sub.delivered, sub.retries, sub.inFlight, sub.heldBack, sub.oldestUnacked].join();
    if (this.#reading.isDue(version)) {
      this.#reading.start(streamed('holdups', { topic: topic.name, subscription: sub.name, limit: LIMIT, ...VIEW }), version, { quietly: true });
    }
  }

  close() {
    this.#reading.reset();
  }

  draw(topic, sub, overview) {
    const holdups = this.#reading.items ?? [];
    const heldBack = sub.heldBack > 0 && quiet(`${plural(sub.heldBack, 'message')} held back behind their keys`);
    return sub.backlog > 0 && section('holdups', 'What it waits for', heldBack,
      this.#reading.status('Reading'),
      holdups.length > 0 && h('ul', { class: 'card records' }, holdups.map((holdup) => this.#row(holdup, topic, sub, overview))));
  }

  #row(m, topic, sub, overview) {
    const key = `${idText(m)} ${m.redriven}`;
    const isOrdered = ORDERED_MODES.includes(sub.mode);
    const canSkip = m.skippable && !overview.readOnly;
    return h('li', { key },
      this.#rows.row(m, {
        key,
        id: idText(m, topic.heads.length > 1),
        gist: [badges(m, isOrdered, overview), preview(m)],
        when: ago(m.publishTime, overview.now),
        extra: () => [['Place', link(href(topic.name, { from: idText(m) }), 'See it in the topic')]],
      }),
      canSkip && h('div', { class: 'tools' }, button('Skip…', () => skip(topic, sub, m), { class: 'skip', off: cannotAct(overview) })));
  }
}

function badges(m, isOrdered, { readAt }) {
  const wait = Date.parse(m.retryAt) - readAt;
  return [
    m.suspect && badge('suspect', 'bad'),
    m.behind > 0 && badge(isOrdered ? `${count(m.behind)} waiting behind it` : `holds back ${count(m.behind)} of its key`, m.attempts > 0 ? 'bad' : ''),
    m.attempts > 0 && badge(`failed ${plural(m.attempts, 'time')}`, 'warn'),
    m.attempts === 0 && m.retryAt && !m.snoozed && badge('its batch failed', 'warn'),
    m.inFlightSince && badge(`in flight for ${age(m.inFlightSince, readAt)}`),
    wait >= 1000 && badge(`${m.snoozed ? 'snoozed for' : 'retry in'} ${duration(wait)}`),
    m.redriven && badge('redriven'),
  ].map((part) => part && [part, ' ']);
}
