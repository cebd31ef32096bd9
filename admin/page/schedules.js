// A topic's scheduled messages, soonest first.

import { act, cannotAct } from './actions.js';
import { post } from './api.js';
import { confirmed } from './confirm.js';
import { h } from './dom.js';
import { count, duration, utc } from './format.js';
import { badge, button, code, errorText, quiet, section } from './parts.js';
import { Reading, streamed } from './reading.js';
import { RowList, VIEW, preview } from './record.js';
import { line } from './text.js';

const STEP = 10;
const MAX_DRAWN = 640;

export class ScheduleList {
  #reading;
  #rows;
  #topic;
  #limit = STEP;

  constructor(redraw) {
    this.#reading = new Reading(redraw);
    this.#rows = new RowList(redraw);
  }

  // A schedule can be replaced with no count changing, so the list is read again now and then.
  refresh(topic, { now }) {
    this.#topic = topic;
    const version = `${topic.scheduled} ${topic.published} ${Math.floor(now / 10_000)}`;
    if (topic.scheduled > 0 && this.#reading.isDue(version) && !this.#isInUse()) this.#load(version, this.#isInUse);
  }

  close() {
    this.#reading.reset();
  }

  #isInUse = () => this.#rows.isInUse('schedules');

  #load(version, isHeld) {
    return this.#reading.start(streamed('schedules', { topic: this.#topic.name, limit: this.#limit, ...VIEW }), version, { quietly: true, isHeld });
  }

  #showMore() {
    this.#limit *= 4;
    this.#load();
  }

  async #cancel({ name, cron }) {
    const effect = cron ? 'It will have no more turns.' : 'Its message will never be published.';
    if (!await confirmed(['Cancel the schedule ', line(name), '?'], effect, 'Cancel it', 'Keep it')) return;
    await act('Cancelling the schedule', async () => {
      const cancelled = await post('unschedule', { topic: this.#topic.name }, { names: [name] });
      await this.#load();
      return cancelled.count > 0 ? ['Cancelled 1 schedule: ', line(name)] : 'Cancelled nothing. It had been published or cancelled already.';
    });
  }

  draw(overview) {
    const { name, scheduled, schedulesWaiting } = this.#topic;
    const items = this.#reading.items ?? [];
    return scheduled > 0 && section('schedules', 'Schedules', quiet(`${count(scheduled)}, soonest first`),
      schedulesWaiting && h('p', { class: 'problem' }, 'Those that are due are held up: ', errorText(schedulesWaiting)),
      this.#reading.status('Reading'),
      items.length > 0 && h('ul', { class: 'card records' }, items.map((m) => this.#row(m, overview))),
      items.length >= STEP && items.length < scheduled && (this.#limit < MAX_DRAWN
        ? h('div', { class: 'tools below' }, button('Show more', () => this.#showMore()))
        : quiet(code(`brock schedule list --topic ${name} --limit ${scheduled}`), ' shows all.')));
  }

  #row(m, overview) {
    const key = JSON.stringify(m.schedule.name);
    const wait = Date.parse(m.next) - overview.now;
    return h('li', { key },
      this.#rows.row(m, {
        key,
        id: line(m.schedule.name),
        gist: [m.schedule.cron && [badge(line(m.schedule.cron)), ' '], preview(m)],
        when: h('time', { class: 'quiet', datetime: m.next }, wait > 0 ? `in ${duration(wait)}` : 'due'),
        extra: () => [['Name', line(m.schedule.name, Infinity)], ['Due', utc(m.next)]],
      }),
      !overview.readOnly && h('div', { class: 'tools' }, button('Cancel…', () => this.#cancel(m.schedule), { off: cannotAct(overview) })));
  }
}
