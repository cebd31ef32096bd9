// The row of one dead letter.

import { showOutcome } from './actions.js';
import { href, subscriptionHref } from './address.js';
import { h } from './dom.js';
import { idText, plural, shortName } from './format.js';
import { badge, button, code, link } from './parts.js';
import { ago } from './record.js';
import { keyOf } from './selection.js';
import { block, line } from './text.js';

// letterRow names the letter's subscription if the list is mixed.
export const letterRow = (rows, letter, { isMixed, now, readOnly }) => rows.row(letter, {
  key: keyOf(letter),
  id: idText(letter),
  gist: [
    isMixed && [badge(`${letter.subscription} on ${shortName(letter.originTopic)}`), ' '],
    !letter.redrivable && [badge(letter.originDeleted ? 'topic deleted' : 'subscription gone', 'warn'), ' '],
    line(letter.cause),
  ],
  when: ago(letter.publishTime, now),
  extra: () => [
    ['Cause', h('span', { class: 'mono' }, block(letter.cause))],
    ['Attempts', plural(letter.attempts, 'attempt')],
    ['Failed in', origin(letter)],
    ['Kept on', link(href(letter.topic), letter.topic)],
    ['To redrive', !readOnly && letter.redrivable && command('redrive', letter)],
    ['To discard', !readOnly && command('discard', letter)],
  ],
});

// The first ID of the message is in a link and not in view. Taken for the letter's, it would name another letter.
function origin({ subscription, originTopic, originId, originDeleted }) {
  if (originDeleted) return `${subscription} on ${originTopic}, which has been deleted`;
  return [
    link(subscriptionHref(originTopic, subscription), `${subscription} on ${originTopic}`),
    ' · ',
    link(href(originTopic, { from: idText(originId) }), 'its place in the topic'),
  ];
}

// The dead-letter topic and the ID name exactly one letter, whatever has become of its subscription.
function command(verb, letter) {
  const text = `brock dlq ${verb} --kept-on ${letter.topic} --id ${idText(letter)}`;
  const copy = () => navigator.clipboard.writeText(text).then(
    () => showOutcome('done', 'Copied the command. It finds the store by BROCK_DIR or BROCK_SERVER.'),
    () => showOutcome('problem', 'The browser refused to copy. Select the command instead.'));
  return h('span', { class: `command ${verb}` }, code(text), navigator.clipboard && button('Copy', copy, { 'aria-label': `Copy the command to ${verb}` }));
}
