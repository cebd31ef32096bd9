// The dead letters of all topics, or of the list that the address names.

import { ALL_LETTERS, href } from './address.js';
import { h } from './dom.js';
import { LetterList } from './letters.js';
import { link, title } from './parts.js';
import { line } from './text.js';

export class AllLettersView {
  name = 'Dead letters';
  #letters;
  #scope;

  constructor(redraw) {
    this.#letters = new LetterList(redraw);
  }

  refresh({ totals }, params) {
    const { topic, topicDeleted, subscription, keptOn } = params;
    this.#scope = { topic, topicDeleted, subscription, keptOn };
    this.#letters.refresh(this.#scope, params, `${totals.deadLetters} ${totals.deadLettered} ${totals.topics} ${totals.subscriptions}`);
  }

  close() {
    this.#letters.close();
  }

  draw(overview) {
    const { topic, topicDeleted, subscription, keptOn } = this.#scope;
    const isNarrowed = topic || topicDeleted || subscription || keptOn;
    const heading = [
      'Only those',
      subscription && [' of ', line(subscription, 300)],
      topic && [' on ', line(topic, 800)],
      topicDeleted && ' on a deleted topic',
      keptOn && [' that are kept on ', line(keptOn, 800)],
    ];
    return [
      h('header', { class: 'title' }, title('Dead letters'), isNarrowed && link(href(ALL_LETTERS), 'Show those of all topics')),
      this.#letters.draw(overview, isNarrowed ? heading : 'Of all topics', 'There are none. A message lands here when its attempts are used up.'),
    ];
  }
}
