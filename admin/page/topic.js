// One topic: its charts, subscriptions, dead letters and messages.

import { MAX_SERIES, charts } from './chart.js';
import { h } from './dom.js';
import { age, bytes, count, namespaceOf, plural, shortName } from './format.js';
import { badge, isBehind, stateBadges, worst } from './health.js';
import { letterList } from './letters.js';
import { messageList } from './messages.js';
import { code, empty, facts, more, quiet, section } from './parts.js';
import { line } from './text.js';

const MAX_SUBSCRIPTIONS = 50;

export function topicView(name, redraw) {
  const messages = messageList(redraw);
  let letters;

  // wanted is the subscription whose dead letters the address asks for, if any.
  function refresh({ topics }, wanted) {
    const topic = topics.find((t) => t.name === name);
    if (!topic) return;
    const named = (subscription) => topic.subscriptions.find((s) => s.name === subscription);
    const sub = named(wanted) ?? named(letters?.subscription) ?? topic.subscriptions.find((s) => s.deadLetters > 0);
    if (sub?.name !== letters?.subscription) letters = sub && letterList(name, sub.name, redraw);
    letters?.refresh(sub);
    messages.refresh(topic);
  }

  function draw(stats) {
    const topic = stats.topics.find((t) => t.name === name);
    if (!topic) return empty('There is no topic ', line(name), '. It may have been deleted; choose another from the list.');
    const subs = worst(topic.subscriptions, MAX_SUBSCRIPTIONS, stats.now);
    const lettersOf = topic.subscriptions.find((s) => s.name === letters?.subscription);
    return [
      heading(topic),
      charts(name, worst(subs, MAX_SERIES, stats.now)),
      section('subscriptions', 'Subscriptions', subs.length > MAX_SERIES && quiet(`The charts show the ${MAX_SERIES} most urgent`),
        subs.length === 0
          ? empty('There are none. ', code('Log.Subscribe'), ' in your service makes one, and so does a trigger.')
          : h('ul', { class: 'card rows' }, subs.map((sub) => subscription(name, sub, stats.now))),
        more(subs.length, topic.subscriptions.length, 'most urgent')),
      lettersOf && letters.draw(lettersOf, stats, tabs(name, subs, lettersOf)),
      messages.draw(topic, stats),
    ];
  }

  return { name, refresh, draw };
}

const heading = (topic) =>
  h('header', { class: 'heading' },
    h('div', { class: 'title' },
      h('h1', null, h('span', { class: 'quiet' }, `${namespaceOf(topic.name)}/`), shortName(topic.name)),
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

function subscription(topic, sub, now) {
  const marked = (text, tone) => h('span', { class: tone }, text);
  return h('li', { key: sub.name },
    h('div', { class: 'title' }, h('h3', null, sub.name), stateBadges(sub, now), h('span', null, sub.why)),
    facts('figures',
      ['Backlog', count(sub.backlog)],
      ['Oldest unacked', marked(age(sub.oldestUnacked, now), isBehind(sub, now) && 'warn')],
      ['In flight', count(sub.inFlight)],
      ['Retries', count(sub.retries)],
      ['Dead letters', sub.deadLetters > 0 ? h('a', { class: 'bad', href: `#${topic}/${sub.name}` }, count(sub.deadLetters)) : '0'],
      ['Gap', marked(count(sub.gap), sub.gap > 0 && 'bad')],
      ['Consumers', `${count(sub.consumers)}, ${sub.mode}${sub.durable ? '' : ', not durable'}`]),
    sub.gap > 0 && quiet(`Retention trimmed ${plural(sub.gap, 'message')} before it had acked them.`),
    sub.lastFailure && h('p', { class: 'failure' }, h('span', { class: 'quiet' }, 'Last failure '), line(sub.lastFailure, 1000)));
}

const tabs = (topic, subs, current) =>
  h('div', { class: 'tabs' }, subs.filter((sub) => sub.deadLetters > 0 || sub === current).map((sub) =>
    h('a', { key: sub.name, href: `#${topic}/${sub.name}`, 'aria-current': sub === current && 'true' }, `${sub.name} `, h('b', null, count(sub.deadLetters)))));
