// A topic's messages: the latest, or those from a sequence or a time, or those that a search finds.

import { ALL_LETTERS, href, search } from './address.js';
import { h } from './dom.js';
import { searchForm, searchOf } from './form.js';
import { idText, parsePosition } from './format.js';
import { PAGE, Pager } from './pager.js';
import { button, code, empty, link, quiet, section } from './parts.js';
import { Reading, fetched, streamed } from './reading.js';
import { RowList, VIEW, ago, preview } from './record.js';

const LATEST = 20;
const FIELDS = [['from', 'From sequence or time', '17, 2:17 or 2026-01-31 14:05'], ['key', 'Key'], ['payload', 'Payload']];

export class MessageList {
  #reading;
  #rows;
  #pager = new Pager(() => this.#loadPage());
  #topic;
  #params;
  #start = {}; // the position that was asked for
  #mistake; // why it makes no sense

  constructor(redraw) {
    this.#reading = new Reading(redraw);
    this.#rows = new RowList(redraw);
  }

  get #isBrowsing() {
    return FIELDS.some(([name]) => this.#params[name]);
  }

  refresh(topic, params) {
    const isNewSearch = JSON.stringify(params) !== JSON.stringify(this.#params);
    [this.#topic, this.#params] = [topic, params];
    if (isNewSearch) this.#restart();
    else if (!this.#isBrowsing && this.#reading.isDue(this.#version) && !this.#isInUse()) this.#loadLatest();
  }

  close() {
    this.#reading.reset();
  }

  get #version() {
    return `${this.#topic.published} ${this.#topic.retained}`;
  }

  #isInUse = () => this.#rows.isInUse('messages');

  #restart() {
    this.#reading.reset();
    this.#rows.opened.clear();
    this.#mistake = undefined;
    try {
      this.#start = this.#params.from ? parsePosition(this.#params.from, this.#topic.heads.length) : {};
    } catch (error) {
      this.#mistake = error.message;
      return;
    }
    if (!this.#isBrowsing) return this.#loadLatest();
    if (this.#start.seq) this.#rows.opened.add(idText(this.#start));
    this.#pager.reset(this.#start);
    this.#loadPage();
  }

  #loadLatest() {
    const latest = fetched('peek', { topic: this.#topic.name, limit: LATEST, ...VIEW }, ({ records }) => records.reverse());
    this.#reading.start(latest, this.#version, { quietly: true, isHeld: this.#isInUse });
  }

  #loadPage() {
    this.#reading.start(streamed('messages', { topic: this.#topic.name, ...searchOf(this.#params), ...this.#pager.params, ...VIEW }), this.#version);
  }

  // A read that began at a sequence keeps to its partition. Any other goes through all of them by time.
  #startAfter = (r) => ('seq' in this.#start ? { seq: r.seq + 1 } : { time: r.publishTime, after: idText(r, true) });

  // earlier returns what shows the page before a message, if sequences can say which that is.
  #earlier(first) {
    const isInOrder = this.#topic.heads.length === 1 || 'seq' in this.#start;
    const isFiltered = this.#params.key || this.#params.payload;
    const hasEarlier = first?.seq > 1 && !(first.seq > this.#start.seq);
    return isInOrder && !isFiltered && hasEarlier &&
      (() => search({ from: idText({ partition: first.partition, seq: Math.max(first.seq - PAGE, 1) }) }));
  }

  draw({ now }) {
    const records = this.#reading.items?.slice(0, PAGE);
    const row = (r) => h('li', { key: idText(r) },
      this.#rows.row(r, { key: idText(r), id: idText(r, this.#topic.heads.length > 1), gist: preview(r), when: ago(r.publishTime, now) }));
    return section('messages', 'Messages', quiet(this.#order()),
      searchForm({ label: 'Messages', fields: FIELDS, params: this.#params, clearLabel: 'Show the latest', again: () => this.#restart() }),
      this.#mistake && h('p', { class: 'problem', role: 'alert' }, this.#mistake),
      this.#reading.status('Reading'),
      this.#missingStart(records),
      records?.length > 0 && h('ul', { class: 'card records' }, records.map(row)),
      records?.length === 0 && this.#nothing(),
      !this.#mistake && h('div', { class: 'tools below' }, this.#paging(records)));
  }

  #order() {
    if (this.#isBrowsing) return this.#start.seq && this.#topic.heads.length > 1 ? `Partition ${this.#start.partition}, oldest first` : 'Oldest first';
    const isHeld = this.#reading.isComplete && this.#reading.isOutdated(this.#version) && (this.#isInUse() || this.#reading.isResting);
    return isHeld ? ['There are newer ones. ', button('Show them', () => this.#restart(), { class: 'link' })] : 'The latest, newest first';
  }

  #missingStart(records) {
    const isPlain = !this.#params.key && !this.#params.payload && this.#pager.skipped === 0;
    return isPlain && records?.[0]?.seq > this.#start.seq && quiet(`Message ${idText(this.#start)} is no longer retained. These are the next that are.`);
  }

  #nothing() {
    if (this.#start.seq && !this.#params.key && !this.#params.payload) {
      return empty(`No message from ${idText(this.#start)} on is retained. One that has failed may still be among the `,
        link(href(ALL_LETTERS), 'dead letters'), '.');
    }
    if (this.#isBrowsing) return empty('No message that is retained matches.');
    if (this.#topic.published > 0) return empty('It holds none now. Retention removes messages that no subscription needs.');
    return empty('Nothing has been published. Try ', code(`brock topic publish --topic ${this.#topic.name} --data hello`), '.');
  }

  #paging(records) {
    if (this.#isBrowsing) return this.#pager.buttons(this.#reading.items, this.#startAfter, this.#earlier(records?.[0]));
    const earlier = this.#earlier(records?.at(-1));
    return this.#topic.retained > LATEST && [
      earlier && button('Earlier', earlier),
      button('From the oldest', () => search({ from: this.#topic.heads.length > 1 ? '1970-01-01' : '0' })),
    ];
  }
}
