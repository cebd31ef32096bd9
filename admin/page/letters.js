// One subscription's dead letters, to redrive or discard.

import { list, post } from './api.js';
import { confirmed } from './confirm.js';
import { byId, h } from './dom.js';
import { count, plural } from './format.js';
import { empty, quiet, section } from './parts.js';
import { VIEW, idOf, recordRow } from './record.js';
import { block, line } from './text.js';

const PAGE = 50;
const MAX_DRAWN = 500;

export function letterList(topic, subscription, redraw) {
  const opened = new Set();
  let selected = new Set();
  let all = false; // the selection takes in the letters that are not drawn
  let limit = PAGE;
  let actions = 0;
  let letters, problem, outcome, loadedAt, loading, busy;

  async function refresh(sub) {
    const version = `${sub.deadLetters} ${sub.deadLettered} ${limit} ${actions}`;
    if (loading || version === loadedAt) return;
    loading = true;
    const before = actions;
    try {
      const found = sub.deadLetters > 0 ? await list('dead-letters', { topic, subscription, limit, ...VIEW }) : [];
      // A list from before a redrive would bring its letters back.
      if (actions === before) [letters, loadedAt, problem] = [found, version, null];
      selected = new Set(letters.map(idOf).filter((id) => all || selected.has(id)));
      all &&= selected.size > 0;
    } catch (error) {
      problem = error.message;
    }
    loading = false;
    redraw();
  }

  function select(ids, everything = false) {
    [selected, all] = [new Set(ids), everything];
    redraw();
  }

  const chosen = () => (all ? { all } : { ids: letters.filter((l) => selected.has(idOf(l))).map(({ partition, seq }) => ({ partition, seq })) });

  async function act(route, which, done) {
    [busy, outcome] = [true, { text: 'Working…' }];
    redraw();
    byId('outcome')?.focus({ preventScroll: true }); // the button is disabled now
    try {
      outcome = { text: done(plural((await post(route, { topic, subscription }, which)).count, 'dead letter')) };
      const gone = new Set(which.ids?.map(idOf));
      letters = letters.filter((l) => !which.all && !gone.has(idOf(l)));
      [selected, all] = [new Set(), false];
    } catch (error) {
      outcome = { text: `The ${route} did not finish: ${error.message}`, failed: true };
    }
    actions++;
    busy = false;
    redraw();
  }

  const redrive = () => act('redrive', chosen(), (what) => `Gave ${what} back to ${subscription}.`);

  async function discard() {
    const which = chosen(); // what the question is about, whatever polls bring meanwhile
    const title = which.all ? 'Discard every dead letter?' : `Discard ${plural(which.ids.length, 'dead letter')}?`;
    const text = `Once discarded, a letter cannot be redriven to ${subscription}.${which.all ? ' This includes any that have just arrived.' : ''}`;
    if (await confirmed(title, text, 'Discard')) await act('discard', which, (what) => `Discarded ${what}.`);
  }

  function toolbar(sub) {
    const whole = selected.size === letters.length;
    const disabled = busy || selected.size === 0;
    return h('div', { class: 'tools' },
      h('label', null,
        h('input', {
          id: 'select-all', type: 'checkbox', checked: whole, indeterminate: !whole && selected.size > 0,
          onchange: () => select(whole ? [] : letters.map(idOf)),
        }),
        all ? `All ${count(sub.deadLetters)} selected` : selected.size > 0 ? `${count(selected.size)} selected` : 'Select all'),
      whole && sub.deadLetters > letters.length &&
        h('button', { id: 'select-rest', class: 'link', onclick: () => select(selected, !all) },
          all ? 'Only those shown' : `Select all ${count(sub.deadLetters)}`),
      h('button', {
        id: 'redrive', class: 'primary', disabled: disabled || !sub.durable, onclick: redrive,
        title: !sub.durable && 'A subscription that is not durable could lose them.',
      }, 'Redrive'),
      h('button', { id: 'discard', disabled, onclick: discard }, 'Discard…'));
  }

  function row(letter, { readOnly, now }) {
    const id = idOf(letter);
    const origin = letter.originId.partition > 0 ? idOf(letter.originId) : `${letter.originId.seq}`;
    const onchange = () => select(selected.has(id) ? [...selected].filter((other) => other !== id) : [...selected, id]);
    return h('li', { key: id },
      !readOnly && h('input', { type: 'checkbox', 'aria-label': `Select message ${origin}`, checked: selected.has(id), onchange }),
      recordRow(letter, {
        id: origin, opened, now, redraw,
        gist: [h('span', { class: 'badge' }, plural(letter.attempts, 'attempt')), ' ', line(letter.cause)],
        extra: [
          ['Cause', h('span', { class: 'cause' }, block(letter.cause))],
          ['Kept on', h('a', { href: `#${letter.topic}` }, letter.topic)],
        ],
      }));
  }

  function showMore(sub) {
    limit += PAGE;
    refresh(sub);
  }

  function draw(sub, stats, tabs) {
    return section('letters', 'Dead letters', tabs,
      h('p', { id: 'outcome', class: outcome?.failed ? 'problem' : 'done', role: 'status', tabindex: -1 }, outcome && line(outcome.text, 1000)),
      problem && h('p', { class: 'problem' }, 'They cannot be read: ', line(problem, 1000)),
      !letters && !problem && empty('Loading…'),
      letters?.length === 0 && empty(sub.deadLetterTopic
        ? `${subscription} has none. A message lands here when its attempts are used up.`
        : `${subscription} keeps none: it drops a message when its attempts are used up.`),
      letters?.length > 0 && h('div', { class: 'card' },
        !stats.readOnly && toolbar(sub),
        h('ul', { class: 'records' }, letters.map((letter) => row(letter, stats)))),
      letters?.length >= PAGE && letters.length < sub.deadLetters && quiet(
        `Showing the ${count(letters.length)} oldest of ${count(sub.deadLetters)}. `,
        limit < MAX_DRAWN && h('button', { class: 'link', onclick: () => showMore(sub) }, 'Show more')));
  }

  return { subscription, refresh, draw };
}
