// Pages of a list that can only be read forwards. Going back reads again from a start that was remembered.

import { h } from './dom.js';
import { button } from './parts.js';

export const PAGE = 50;

export class Pager {
  #starts = [{}]; // the parameters at which each page so far begins
  #load;

  constructor(load) {
    this.#load = load;
  }

  // params asks for one more than a page, which tells whether there is another.
  get params() {
    return { ...this.#starts.at(-1), limit: PAGE + 1, progress: true };
  }

  get skipped() {
    return (this.#starts.length - 1) * PAGE;
  }

  reset(start = {}) {
    this.#starts = [start];
  }

  back() {
    if (this.skipped > 0) this.#starts.pop();
  }

  // buttons takes the items that were read, and what gives the start of the page that follows an item.
  // beforeFirst, if there is one, goes back from the first page.
  buttons(items, startAfter, beforeFirst) {
    const turn = (change) => () => {
      change();
      this.#load();
    };
    const previous = this.skipped > 0 ? turn(() => this.back()) : beforeFirst;
    const next = turn(() => this.#starts.push({ ...this.#starts[0], ...startAfter(items[PAGE - 1]) }));
    return h('span', { class: 'pager' },
      button('Previous', previous, { class: 'previous', off: !previous }),
      button('Next', next, { class: 'next', off: !(items?.length > PAGE) }));
  }
}
