// One subscription: why it is behind, what it waits for, and its dead letters.

import { act, cannotAct } from './actions.js';
import { href, subscriptionLettersHref } from './address.js';
import { post } from './api.js';
import { charts } from './chart.js';
import { h } from './dom.js';
import { age, count, idText, plural, sum, utc } from './format.js';
import { stateBadges } from './health.js';
import { handlerTime } from './histogram.js';
import { HoldupList } from './holdups.js';
import { LetterList } from './letters.js';
import { button, empty, errorText, facts, link, quiet, sentence, title } from './parts.js';
import { remoteConsumers } from './remote.js';
import { seek } from './seek.js';
import { line } from './text.js';

// listsOf returns the lists of dead letters that a subscription has on a topic, also on former dead-letter topics.
export const listsOf = (topic, name) => (topic.deadLetterLists ?? []).filter((list) => list.topic === topic.name && list.subscription === name);

export class SubscriptionView {
  #holdups;
  #letters;

  constructor(name, redraw) {
    this.name = name;
    this.#holdups = new HoldupList(redraw);
    this.#letters = new LetterList(redraw);
  }

  #find(topic) {
    return { sub: topic.subscriptions.find((s) => s.name === this.name), listed: sum(listsOf(topic, this.name), 'count') };
  }

  refresh({ open: topic }, params) {
    const { sub, listed } = this.#find(topic);
    if (sub) this.#holdups.refresh(topic, sub);
    if (sub || listed > 0) this.#letters.refresh({ topic: topic.name, subscription: this.name }, params, `${listed} ${sub?.deadLetters} ${sub?.deadLettered}`);
  }

  close() {
    this.#holdups.close();
    this.#letters.close();
  }

  draw(overview) {
    const topic = overview.open;
    const { sub, listed } = this.#find(topic);
    return [
      h('header', null,
        h('div', { class: 'title' }, title(line(this.name, 300)), sub && stateBadges(sub, overview)),
        quiet('A subscription on ', link(href(topic.name), topic.name))),
      sub ? h('div', { id: 'subscription', class: 'card summary' }, summary(topic, sub, overview), controls(topic, sub, overview)) : deleted(listed),
      sub && remoteConsumers(sub, overview),
      sub && this.#holdups.draw(topic, sub, overview),
      (sub || listed > 0) && this.#letters.draw(overview, 'Dead letters', sub?.deadLetterTopic
        ? `${this.name} has none. A message lands here when its attempts are used up.`
        : `${this.name} keeps none. It drops a message when its attempts are used up.`),
      sub && charts(topic.name, [sub], overview),
      sub?.handlerTime && handlerTime(sub.handlerTime),
    ];
  }
}

const deleted = (listed) => empty(listed > 0
  ? `It has been deleted, and has left ${plural(listed, 'dead letter')}. To redrive them, create the subscription or trigger again.`
  : 'There is no such subscription. It may have been deleted.');

// summary is also what a topic's list shows of each subscription.
export function summary(topic, sub, overview) {
  const letters = Math.max(sum(listsOf(topic, sub.name), 'count'), sub.deadLetters);
  const lettersLink = subscriptionLettersHref(topic.name, sub.name);
  return [
    h('p', null, overview.isStale && 'When last seen: ', sub.why),
    sub.remedy && h('p', { class: 'remedy' }, h('b', null, 'What to do: '), sentence(sub.remedy)),
    facts('figures',
      ['Backlog', count(sub.backlog)],
      ['Oldest unacked', age(sub.oldestUnacked, overview.readAt)],
      ['In flight', count(sub.inFlight)],
      ['Failing', sub.failing > 0 && count(sub.failing)],
      ['Held back', sub.heldBack > 0 && count(sub.heldBack)],
      ['Snoozed', sub.snoozed > 0 && count(sub.snoozed)],
      ['Retries', count(sub.retries)],
      ['Dead letters', letters > 0 ? h('a', { class: 'bad letters', href: lettersLink, 'aria-label': `${plural(letters, 'dead letter')} of ${sub.name}` }, count(letters)) : '0'],
      ['Lost to retention', sub.gap > 0 && h('span', { class: 'bad' }, count(sub.gap))],
      ['Consumers', `${count(sub.consumers)}, ${sub.mode}${sub.durable ? '' : ', not durable'}`]),
    sub.lastFailureAt && h('p', { class: 'failure' },
      h('span', { class: 'quiet' },
        link(href(topic.name, { from: idText(sub.lastFailureId) }), 'Last failure'),
        ` ${age(sub.lastFailureAt, overview.now)} ago, at ${utc(sub.lastFailureAt)}: `),
      errorText(sub.lastFailure ?? '')),
  ];
}

export function controls(topic, sub, overview) {
  const [route, label, doing, done] = sub.paused ? ['resume', 'Resume', 'Resuming', 'Resumed'] : ['pause', 'Pause', 'Pausing', 'Paused'];
  const toggle = () => act(`${doing} ${sub.name}`, async () => {
    await post(route, { topic: topic.name, subscription: sub.name });
    return `${done} ${sub.name}.`;
  });
  const off = cannotAct(overview);
  return !overview.readOnly && h('div', { class: 'tools' },
    button(label, toggle, { class: route, off, 'aria-label': `${label} ${sub.name}` }),
    button('Seek…', () => seek(topic, sub), { class: 'seek', off, 'aria-label': `Seek… ${sub.name}` }));
}
