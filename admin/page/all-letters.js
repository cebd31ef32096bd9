// The dead letters of all topics, or of the list that the address names.

import { ALL_LETTERS, href } from './address.js';
import { h } from './dom.js';
import { LetterList } from './letters.js';
import { link, quiet, title } from './parts.js';
import { line } from './text.js';

export class AllLettersView {
  name = 'Dead letters';
  #letters;
  #scope;

  constructor(redraw) {
    this.#letters = new LetterList(redraw);
  }

  refresh({ totals }, params) {
    const { topic, subscription, keptOn } = params;
    this.#scope = { topic, subscription, keptOn };
    this.#letters.refresh(this.#scope, params, `${totals.deadLetters} ${totals.deadLettered} ${totals.topics} ${totals.subscriptions}`);
  }

  close() {
    this.#letters.close();
  }

  draw(overview) {
    const { topic, subscription, keptOn } = this.#scope;
    const isNarrowed = topic || subscription || keptOn;
    return [
      h('header', null,
        title(isNarrowed ? 'Some dead letters' : 'All dead letters'),
        isNarrowed && quiet('Only those',
          subscription && [' of ', line(subscription, 300)],
          topic && [' on ', line(topic, 800)],
          keptOn && [' that are kept on ', line(keptOn, 800)],
          '. ', link(href(ALL_LETTERS), 'Show all'))),
      this.#letters.draw(overview, 'There are none. A message lands here when its attempts are used up.'),
    ];
  }
}
