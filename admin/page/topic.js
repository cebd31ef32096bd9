// One topic: its subscriptions, charts, schedules and messages.

import { ALL_LETTERS, href, lettersHref, subscriptionHref } from './address.js';
import { MAX_SERIES, charts } from './chart.js';
import { h } from './dom.js';
import { bytes, count, namespaceOf, plural, shortName } from './format.js';
import { stateBadges, worst } from './health.js';
import { MessageList } from './messages.js';
import { badge, code, empty, link, more, quiet, section, title } from './parts.js';
import { ScheduleList } from './schedules.js';
import { controls, summary } from './subscription.js';

const MAX_ROWS = 50;

export class TopicView {
  #messages;
  #schedules;

  constructor(topic, redraw) {
    this.name = shortName(topic);
    this.#messages = new MessageList(redraw);
    this.#schedules = new ScheduleList(redraw);
  }

  refresh(overview, params) {
    this.#messages.refresh(overview.open, params);
    this.#schedules.refresh(overview.open, overview);
  }

  close() {
    this.#messages.close();
    this.#schedules.close();
  }

  draw(overview) {
    const topic = overview.open;
    const subs = worst(topic.subscriptions, MAX_ROWS);
    return [
      heading(topic),
      section('subscriptions', 'Subscriptions', subs.length > MAX_SERIES && quiet(`The charts show the ${MAX_SERIES} most urgent`),
        subs.length === 0
          ? empty('There are none. ', code('Log.Subscribe'), ' in your service makes one, and so does a trigger.')
          : h('ul', { class: 'card rows' }, subs.map((sub) => subscription(topic, sub, overview))),
        more(subs.length, topic.subscriptions.length, 'most urgent')),
      otherLetters(topic),
      charts(topic.name, worst(subs, MAX_SERIES), overview),
      this.#schedules.draw(overview),
      this.#messages.draw(overview),
    ];
  }
}

const heading = (topic) =>
  h('header', null,
    h('div', { class: 'title' },
      title(h('span', { class: 'quiet' }, `${namespaceOf(topic.name)}/`), shortName(topic.name)),
      topic.room === 0 && badge('full: publishes are refused', 'bad'),
      topic.schedulesWaiting && badge('scheduled messages are held up', 'bad'),
      topic.config.compaction && badge('compacted'),
      topic.holdsDeadLetters && badge('holds dead letters'),
      topic.schemaVersions > 0 && badge(`Avro v${topic.schemaVersions}`)),
    quiet([
      `${count(topic.published)} published`,
      `${count(topic.retained)} retained in ${bytes(topic.retainedBytes)}`,
      topic.scheduled > 0 && `${count(topic.scheduled)} scheduled`,
      topic.heads.length > 1 && plural(topic.heads.length, 'partition'),
      topic.room > 0 && `room for ${count(topic.room)} more`,
    ].filter(Boolean).join(' · ')));

function subscription(topic, sub, overview) {
  const here = subscriptionHref(topic.name, sub.name);
  return h('li', { key: sub.name },
    h('div', { class: 'title' }, h('h3', null, link(here, sub.name)), stateBadges(sub, overview)),
    summary(topic, sub, overview),
    h('div', { class: 'tools' }, controls(topic, sub, overview), sub.backlog > 0 && link(here, 'See what it waits for')));
}

// otherLetters lists those that no subscription above leads to: the ones of deleted subscriptions, and the ones kept here.
function otherLetters(topic) {
  const names = new Set(topic.subscriptions.map((sub) => sub.name));
  const lists = (topic.deadLetterLists ?? []).filter((list) => list.keptOn === topic.name || !names.has(list.subscription));
  const shown = lists.slice(0, MAX_ROWS);
  const owner = (list) => (list.keptOn === topic.name
    ? ` of ${list.subscription} on ${list.topic ?? 'a deleted topic'}`
    : ` left by ${list.subscription}, which has been deleted`);
  return lists.length > 0 && section('other-letters', 'Dead letters', topic.holdsDeadLetters && link(href(ALL_LETTERS, { keptOn: topic.name }), 'All that are kept here'),
    h('ul', { class: 'card rows' }, shown.map((list) =>
      h('li', { key: lettersHref(list) }, h('p', null, link(lettersHref(list), plural(list.count, 'dead letter'), owner(list)))))),
    more(shown.length, lists.length, 'first'));
}
